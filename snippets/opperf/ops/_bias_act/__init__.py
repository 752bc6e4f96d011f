"""A bias along the last axis and an activation, in one pass."""

import math
from functools import lru_cache

import numpy as np

from opperf.arrays import Array, address, empty
from opperf.kernel import Prepared
from opperf.launch import Device, device_of
from opperf.ops._bias_act.choice import ACTIVATIONS, choose
from opperf.ops._common.checks import check_floats
from opperf.ops._common.layout import Dims
from opperf.ops._common.sizes import PACK_BYTES
from opperf.ops._common.tiles import dense_strides
from opperf.ops._copy import scratch_copy, strided_copy


def bias_act(x: Array, bias: Array, activation: str) -> Array:
    """`activation(x + bias)`, with `bias` along the last axis, as a new contiguous array.

    `activation` is "relu", "silu", "gelu" (by erf) or "gelu_tanh". The sum stays in float32, so the
    result is rounded once.
    """
    check_floats(x=x, bias=bias)
    if not isinstance(activation, str) or activation not in ACTIVATIONS:
        raise ValueError(f"activation must be one of {', '.join(map(repr, ACTIVATIONS))}, not {activation!r}")
    offset = (address(x) | address(bias)) % PACK_BYTES
    launch = _plan(device_of(x), x.dtype, activation, x.shape, x.strides, bias.shape, bias.strides, offset)
    out = empty(x)
    if launch:
        launch(x, bias, out)
    else:  # a view is gathered into the result and finished in place, which takes no scratch memory
        bias_act_into(x if _is_flat(x) else strided_copy(out, x), bias, activation, out)
    return out


@lru_cache(maxsize=512)
def _plan(
    device: Device,
    dtype: np.dtype,
    activation: str,
    shape: Dims,
    strides: Dims,
    bias_shape: Dims,
    bias_strides: Dims,
    offset: int,
) -> Prepared | None:
    """Checks the shapes. The launch is for the usual call, on dense and aligned arrays."""
    if not shape:
        raise ValueError("x needs at least one axis for the bias to run along")
    if bias_shape != shape[-1:]:
        raise ValueError(f"bias must have shape {shape[-1:]} to match x's last axis, not {bias_shape}")
    dense = tuple(step * dtype.itemsize for step in dense_strides(shape))
    if offset or 0 in shape or strides != dense or bias_strides != dense[-1:]:
        return None
    return choose(device, dtype, activation, math.prod(shape), shape[-1], True)


def bias_act_into(x: Array, bias: Array, activation: str, out: Array) -> None:
    """The launch alone, for checked arguments. x and a new out are contiguous, and may be the same array."""
    if size := x.size:
        bias = bias if _is_flat(bias) else scratch_copy(bias)
        aligned = (address(x) | address(bias)) % PACK_BYTES == 0
        choose(device_of(x), x.dtype, activation, size, bias.size, aligned)(x, bias, out)


def _is_flat(x: Array) -> bool:
    return x.flags.c_contiguous and address(x) % x.itemsize == 0
