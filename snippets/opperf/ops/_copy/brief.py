"""The launches of brief.cu."""

import math

import numpy as np

from opperf.compiler.sources import cuda_source, instance
from opperf.kernel import Kernel, Prepared
from opperf.kernel.divmod import NARROW
from opperf.launch import Device, ceil_div
from opperf.ops._common.axes import Axes
from opperf.ops._common.sizes import PACK_BYTES, SECTOR_BYTES, is_brief
from opperf.ops._common.tiles import THREADS
from opperf.ops._copy.matrices import source_axis
from opperf.ops._copy.words import WORDS, Axis, Copy

SOURCE = cuda_source(__file__, "brief.cu")

TINY = 2**15  # words: so few that a tile's barrier costs more than scattered reads do


def brief(copy: Copy, device: Device) -> Prepared | None:
    """Takes a small array, unless it needs the larger kernels' tiles, and the plainest large transposes."""
    if copy.origin != (0, 0):
        return None
    across = source_axis(copy.axes)
    if across and copy.size > TINY and (launch := stack(copy, across, device)):
        return launch
    each = PACK_BYTES if across is None else 2 * SECTOR_BYTES  # what a word's load and store cost, as bytes
    return words(copy) if is_brief(copy.size * each, device) else None


def words(copy: Copy) -> Prepared:
    axes = Axes(*zip(*copy.axes[::-1], strict=True))
    kernel = Kernel(SOURCE, instance("copy_words", WORDS[copy.word], axes.type_name(NARROW)))
    return kernel.prepare(ceil_div(copy.size, THREADS), THREADS, (axes.struct(NARROW),))


def stack(copy: Copy, across: int, device: Device) -> Prepared | None:
    """Takes a stack of transposes with at least eight words a side."""
    y, x = copy.axes[0], copy.axes[across]
    batch, *more = copy.axes[1:across] + copy.axes[across + 1 :] or (Axis(1, 0, 0),)
    if more or not x.src == y.dst == 1 or min(x.length, y.length) < 8 or copy.word > 8:
        return None
    widest, (src_at, dst_at) = min(4, PACK_BYTES // copy.word), copy.base
    reads = math.gcd(widest, x.length, y.src, batch.src, src_at // copy.word)
    writes = math.gcd(widest, y.length, x.dst, batch.dst, dst_at // copy.word)
    nbytes = copy.size * copy.word
    if not is_brief(nbytes * (2 if writes < widest and copy.word >= 4 else 1), device):
        # So long a copy must write whole sectors, and 16 bytes at a time.
        whole = math.gcd(y.length * 4, x.dst * 4, batch.dst * 4, dst_at) % SECTOR_BYTES == 0
        if copy.word != 4 or not whole or min(x.length, y.length) < 64:
            return None
    if y.length <= 16:
        width, height, threads = 64, 16, 128
    elif x.length <= 16:
        width, height, threads = 16, 64, 128
    elif is_brief(24 * copy.size, device) or copy.word == writes == 4:  # four words a thread
        width, height, threads = 32, 32, 256
    elif writes == 4 and x.length > 32 and is_brief(4 * nbytes, device):
        width, height, threads = 64, 32, 128
    else:  # narrow stores need long runs, and more threads to issue them
        width, height, threads = 32, 64, 256
    grid = ceil_div(y.length, height), ceil_div(x.length, width), batch.length
    if any(blocks > most for blocks, most in zip(grid, device.max_grid, strict=True)):
        return None
    kernel = Kernel(SOURCE, instance("copy_stack", WORDS[copy.word], reads, writes, width, height, threads))
    fields = np.array([x.length, y.length, y.src, x.dst, batch.src, batch.dst], np.int32)
    return kernel.prepare(grid, threads, (np.void(fields.tobytes()),))
