"""Copies between views of any layout."""

from functools import lru_cache

import numpy as np

from opperf.arrays import Array, address, empty, on_gpu
from opperf.kernel import Prepared
from opperf.launch import Device, device_of
from opperf.ops._common.checks import check_arrays
from opperf.ops._common.layout import Dims, byte_span, may_overlap_itself, same_elements
from opperf.ops._common.scratch import scratch
from opperf.ops._common.sizes import PACK_BYTES, SECTOR_BYTES
from opperf.ops._copy.choice import choose
from opperf.ops._copy.words import as_words, pieces

MAX_RANK = 9


def contiguous(x: Array) -> Array:
    """`x` in C order: `x` itself if it is C-contiguous, and otherwise a copy.

    Takes rank 0 to 9, any strides, and any dtype that holds no Python objects. Bits are kept exactly.
    """
    if not (on_gpu(x) and x.dtype.isnative and x.ndim <= MAX_RANK):  # else `_check` has nothing to find
        _check(x=x)
    if x.flags.c_contiguous:
        return x
    return _copy(empty(x), x, x.strides)


def contiguous_scratch(x: Array) -> Array:
    """As `contiguous`, for a copy that an operator drops before it returns: safe in a captured CUDA graph."""
    _check(x=x)
    return x if x.flags.c_contiguous else _copy(scratch(x, x.shape), x, x.strides)


def scratch_copy(x: Array) -> Array:
    """A contiguous and aligned copy, for the length of one call."""
    return strided_copy(scratch(x, x.shape), x)


def strided_copy(dst: Array, src: Array) -> Array:
    """Do `dst[...] = src` for two views of one dtype, and return `dst`.

    `src` is broadcast to the shape of `dst`. If the two overlap, the result is as if all of `src` had been
    read first, at the cost of a temporary copy. `dst` must not overlap itself, as a broadcast view does.
    """
    _check(dst=dst, src=src)
    if dst.dtype != src.dtype:
        raise TypeError(f"strided_copy does not convert: dst is {dst.dtype}, but src is {src.dtype}")
    if isinstance(dst, np.ndarray) and not dst.flags.writeable:
        raise ValueError("dst is read-only")
    strides, overlapping = _pair(dst.shape, dst.strides, src.shape, src.strides, dst.itemsize)
    if address(dst) - address(src) in overlapping:
        if same_elements(dst, src):
            return dst
        src = _copy(scratch(src, src.shape), src, src.strides)
        strides = _broadcast(src.shape, src.strides, dst.shape)
    return _copy(dst, src, strides)


def _copy(dst: Array, src: Array, src_strides: Dims) -> Array:
    bases = address(src) % PACK_BYTES, address(dst) % SECTOR_BYTES
    for launch in _plan(device_of(dst), dst.shape, dst.itemsize, src_strides, dst.strides, bases):
        launch(dst, src)
    return dst


@lru_cache(maxsize=512)
def _plan(
    device: Device, shape: Dims, itemsize: int, src: Dims, dst: Dims, bases: tuple[int, int]
) -> tuple[Prepared, ...]:
    if 0 in shape or itemsize == 0:
        return ()
    return tuple(choose(piece, device) for piece in pieces(as_words(shape, itemsize, src, dst, *bases)))


@lru_cache(maxsize=512)
def _pair(shape: Dims, dst: Dims, src_shape: Dims, src: Dims, itemsize: int) -> tuple[Dims, range]:
    """The source's strides after broadcasting, and the distances at which the two arrays would overlap."""
    if may_overlap_itself(shape, dst, itemsize):
        raise ValueError(
            f"elements of dst may share memory (shape {shape}, strides {dst}), "
            "so the result would depend on which thread writes last"
        )
    src = _broadcast(src_shape, src, shape)
    (dst_low, dst_high), (src_low, src_high) = (
        byte_span(shape, dst, itemsize),
        byte_span(shape, src, itemsize),
    )
    return src, range(src_low - dst_high + 1, src_high - dst_low)


def _check(**arrays: Array) -> None:
    check_arrays(**arrays)
    for name, array in arrays.items():
        if array.dtype.hasobject:
            raise TypeError(f"{name} holds Python objects, which cannot be copied as bytes")
        if array.ndim > MAX_RANK:
            raise ValueError(f"cannot copy a view of {array.ndim} axes, over the limit of {MAX_RANK}")


def _broadcast(shape: Dims, strides: Dims, target: Dims) -> Dims:
    """The strides of the source when it is stretched to `target`."""
    if shape == target:
        return strides
    rank = max(len(shape), len(target))
    lengths, wanted = (1,) * (rank - len(shape)) + shape, (1,) * (rank - len(target)) + target
    if any(length not in (1, goal) for length, goal in zip(lengths, wanted, strict=True)):
        raise ValueError(f"src of shape {shape} does not broadcast to dst of shape {target}")
    padded = (0,) * (rank - len(shape)) + strides
    stretched = tuple(0 if length == 1 else stride for length, stride in zip(lengths, padded, strict=True))
    return stretched[rank - len(target) :]
