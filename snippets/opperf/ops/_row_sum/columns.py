"""The launches of columns.cu, which sums along any axes of any view."""

from typing import NamedTuple

import numpy as np

from opperf.compiler.sources import cuda_source, instance
from opperf.kernel import Kernel, Prepared
from opperf.launch import Device, ceil_div
from opperf.ops._common import Plan
from opperf.ops._common.axes import Axes
from opperf.ops._common.columns import MAX_THREADS, Columns, structs
from opperf.ops._common.held import hold
from opperf.ops._common.sizes import PACK_BYTES, is_brief, power_of_two
from opperf.ops._common.workspace import workspace

SOURCE = cuda_source(__file__, "columns.cu")

LEAST_THREADS = 128


def held(columns: Columns, dtype: np.dtype, device: Device, scale: float) -> Prepared | None:
    """Takes a small array, unless its columns are so many and long that the lanes must read across them."""
    if columns.kept_are_closer and columns.kept.size >= 256 and columns.along.size > 128:
        return None
    teams = hold(columns.kept, columns.along, columns.vector(columns.along), dtype.itemsize, device)
    return teams.prepare(SOURCE, "sum_held", dtype, scale) if teams else None


class Cut(NamedTuple):
    """Blocks of `width` by `height` threads. A thread loads `loaded` elements at once, of `outputs` columns.

    One of `kept` and `along` counts those loads, and a column has `batches` of them.
    """

    kept: Axes
    along: Axes
    loaded: int
    outputs: int
    width: int
    height: int
    batches: int

    @property
    def blocks(self) -> int:
        return ceil_div(self.kept.size, self.width)


def down_columns(columns: Columns, dtype: np.dtype, device: Device, scale: float) -> Plan:
    """Takes any sum. A small array finishes soonest in many threads that each load little."""
    nbytes, sms = columns.kept.size * columns.along.size * dtype.itemsize, device.sm_count
    if not columns.kept_are_closer:
        tall = cut(columns, 2 if is_brief(4 * nbytes, device) else PACK_BYTES, device)
        # Adding up slices costs about as much as two more batches would.
        return in_slices(tall, 8 * sms if tall.batches > 3 * tall.height else 1, dtype, scale)
    # In a huge array the blocks drift apart, and each must read long runs of its own.
    small, huge = nbytes <= device.l2_bytes // 2, nbytes > 2 * device.l2_bytes
    whole = cut(columns, 8 // dtype.itemsize if small else PACK_BYTES, device, sms, 16 if huge else 4)
    if whole.blocks >= 0.7 * sms or whole.batches <= 2 * whole.height:
        return in_slices(whole, 1, dtype, scale)
    # Several blocks side by side, so that several share the work of adding up the slices.
    sliced = cut(columns, 2 if small else PACK_BYTES, device, 8 if small else 4, 4)
    return in_slices(sliced, 2 * sms, dtype, scale)


def cut(columns: Columns, most_loaded: int, device: Device, blocks: int = 1, least_width: int = 1) -> Cut:
    """Threads and their vectors lie the way that memory runs. A block is as wide as leaves `blocks`."""
    kept, along, across = columns.kept, columns.along, columns.kept_are_closer
    loaded = min(columns.vector(kept if across else along), most_loaded)
    kept, along = (kept.in_vectors(loaded), along) if across else (kept, along.in_vectors(loaded))
    batches = ceil_div(along.size, 4 if loaded * columns.itemsize == PACK_BYTES else 8)  # the kernel's BATCH
    width, threads = 1, LEAST_THREADS  # small blocks end more evenly
    if across:
        width = min(max(power_of_two(kept.size // blocks + 1) // 2, least_width), 32, power_of_two(kept.size))
        threads = MAX_THREADS if kept.size <= 2 * device.sm_count * width else MAX_THREADS // 2
    height = min(power_of_two(batches), threads // width)
    width = max(width, LEAST_THREADS // height)
    return Cut(kept, along, loaded, loaded if across else 1, width, height, batches)


def in_slices(chosen: Cut, most_blocks: int, dtype: np.dtype, scale: float) -> Plan:
    """Shares each column among blocks, while there are at most so many and each thread has a batch."""
    kept, along, loaded, outputs, width, height, batches = chosen
    slices, (names, axes) = max(1, min(most_blocks // chosen.blocks, batches // height)), structs(kept, along)
    kernel = Kernel(SOURCE, instance("sum_columns", dtype, loaded, outputs, *names))
    launch = kernel.prepare((chosen.blocks, slices), width * height, (*axes, width.bit_length() - 1, scale))
    words = chosen.blocks * (1 + slices * width * outputs)
    return lambda x, sums: launch(x, sums, workspace(x, words) if slices > 1 else None)
