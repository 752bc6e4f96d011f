"""Who shares a row of a sum: a thread, part of a warp, a warp, a block or several blocks."""

import numpy as np

from opperf import Kernel
from opperf.compiler.sources import cuda_source, instance
from opperf.launch import Device, ceil_div
from opperf.ops._common import Plan
from opperf.ops._common.columns import Columns
from opperf.ops._common.rows import (
    SHORT_ROW_BYTES,
    TILE_THREADS,
    Rows,
    lane_shift,
    round_up,
    slice_width,
    tile_of,
)
from opperf.ops._common.sizes import KIB, PACK_BYTES, power_of_two
from opperf.ops._common.workspace import workspace
from opperf.ops._row_sum.columns import down_columns, held

SOURCE = cuda_source(__file__, "row_sum.cu")

BATCH = 4  # the packs that a thread loads at once, as in the kernels
THREADS = 256  # eight such blocks fill an SM


def choose(columns: Columns, dtype: np.dtype, device: Device, scale: float = 1) -> Plan:
    """A team that gives each thread a batch of loads, and the GPU enough blocks. `scale` makes it a mean."""
    if launch := held(columns, dtype, device, scale):
        return launch
    if (rows := columns.as_rows()) is None:
        return down_columns(columns, dtype, device, scale)
    peeled = rows.ragged or rows.offset != 0 or rows.stride * rows.itemsize % PACK_BYTES != 0
    many_rows = rows.count >= device.sm_count
    if peeled and rows.row_bytes < SHORT_ROW_BYTES:
        return thread_per_row(rows, dtype, scale)
    if rows.row_bytes <= 4 * KIB:
        return lanes_per_row(rows, dtype, lane_shift(rows, BATCH, peeled, device), scale)
    if rows.row_bytes <= (256 if many_rows else 128) * KIB:
        return block_per_row(rows, dtype, device, scale=scale)
    return blocks_per_row(rows, dtype, device, scale)


def thread_per_row(rows: Rows, dtype: np.dtype, scale: float) -> Plan:
    kernel = Kernel(SOURCE, instance("row_sum_thread_per_row", dtype))
    tile_rows, shared = tile_of(rows)
    scalars = (rows.count, rows.columns, rows.stride, tile_rows, scale)
    return kernel.prepare(ceil_div(rows.count, tile_rows), TILE_THREADS, scalars, shared)


def lanes_per_row(rows: Rows, dtype: np.dtype, shift: int, scale: float = 1) -> Plan:
    kernel = Kernel(SOURCE, instance("row_sum_lanes_per_row", dtype))
    scalars = (rows.count, rows.columns, rows.stride, shift, scale)
    return kernel.prepare(ceil_div(rows.count, THREADS >> shift), THREADS, scalars)


def block_per_row(rows: Rows, dtype: np.dtype, device: Device, threads: int = 0, scale: float = 1) -> Plan:
    kernel = Kernel(SOURCE, instance("row_sum_block_per_row", dtype))
    if not threads:  # one batch for each thread, up to a block that divides an SM's threads well
        threads = round_up(ceil_div(rows.row_bytes, BATCH * PACK_BYTES), device.warp_size)
        threads = min(threads, 2 * THREADS, device.max_threads_per_block)
    return kernel.prepare(rows.count, threads, (rows.columns, rows.stride, scale))


def blocks_per_row(rows: Rows, dtype: np.dtype, device: Device, scale: float = 1) -> Plan:
    kernel = Kernel(SOURCE, instance("row_sum_blocks_per_row", dtype))
    share = power_of_two(rows.count * rows.row_bytes // (4 * device.sm_count))  # about fills the GPU
    batch_bytes = THREADS * BATCH * PACK_BYTES
    slice_bytes = min(max(share, batch_bytes), 128 * KIB)  # more would leave a longer tail
    width = slice_width(rows, ceil_div(rows.row_bytes, slice_bytes))
    slices, threads = ceil_div(rows.columns, width), 2 * THREADS if slice_bytes > batch_bytes else THREADS
    launch = kernel.prepare(rows.count * slices, threads, (rows.columns, rows.stride, slices, width, scale))
    words = rows.count * (1 + slices)
    return lambda x, sums: launch(x, sums, workspace(x, words))
