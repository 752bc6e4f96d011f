"""Chooses index_sample's kernel and launch from the kind of shape."""

from typing import NamedTuple

import numpy as np

from opperf.compiler.sources import cuda_source, instance
from opperf.kernel import Kernel, Prepared
from opperf.kernel.divmod import divider, index_type
from opperf.launch import Device, ceil_div
from opperf.ops._common.sizes import LINE_BYTES, PACK_BYTES, SECTOR_BYTES, largest_block, power_of_two

SOURCE = cuda_source(__file__, "index_sample.cu")

THREADS = 256
LOADS = 4  # in flight per thread: with a full SM, 64 KiB of int64 indices
STAGED_BYTES_PER_THREAD = 96  # lets an SM hold all the threads it can run
LEAST_STAGED_BYTES = 2048  # of a row: the L1 cache does as well with shorter ones
ROW_STRIDES = np.dtype([("row", np.int64), ("column", np.int64)])


class Problem(NamedTuple):
    """All that a launch depends on. Strides are in items."""

    rows: int
    width: int
    picks: int
    x_strides: tuple[int, int]
    index_strides: tuple[int, int]
    contiguous: bool
    itemsize: int
    index_dtype: np.dtype


def choose(problem: Problem, device: Device) -> Prepared:
    row_bytes, outputs = problem.width * problem.itemsize, problem.rows * problem.picks
    wave = device.sm_count * device.max_threads_per_sm
    if outputs <= wave:  # one wait is all there is to it, and a few small blocks reach more SMs
        threads = 64 if outputs <= 64 * device.sm_count else THREADS
        return direct(problem, threads, loads=1, prefetch=outputs <= 256 * device.sm_count)
    if problem.picks * SECTOR_BYTES < row_bytes:  # each pick brings a sector, which is enough in flight
        return direct(problem, min(2 * THREADS, device.max_threads_per_block), loads=1)
    if outputs <= wave * LOADS:  # too brief for staging
        return direct(problem, THREADS, power_of_two(ceil_div(outputs, wave)))
    if (
        problem.contiguous
        and problem.picks * SECTOR_BYTES >= 2 * row_bytes  # random picks would touch 86% of the row's sectors
        and problem.rows >= device.sm_count  # a row is not split among blocks
        and problem.picks < 2**30
        and row_bytes >= LEAST_STAGED_BYTES
    ):
        if row_bytes + PACK_BYTES <= device.max_shared_per_block:
            return staged(problem, *_tile(problem, device), loads=LOADS)
        if launch := long_rows(problem, device):
            return launch
    return direct(problem, THREADS, LOADS)


def direct(problem: Problem, threads: int, loads: int, prefetch: bool = False) -> Prepared:
    """A prefetch saves a tiny call one of its two waits, and costs a larger one more than it saves."""
    outputs, ahead = problem.rows * problem.picks, ceil_div(problem.width, problem.picks)
    if not (prefetch and problem.x_strides[1] == 1 and ahead * problem.itemsize <= SECTOR_BYTES):
        ahead = 0
    blocks = ceil_div(outputs, threads * loads)
    index = index_type(blocks * threads * loads)
    name = instance("index_sample_direct", _item(problem), problem.index_dtype, index, loads)
    strides = np.array([problem.x_strides, problem.index_strides], ROW_STRIDES)
    arguments = (strides[0], strides[1], problem.width, divider(problem.picks, index), outputs, ahead)
    return Kernel(SOURCE, name).prepare(blocks, threads, arguments)


def staged(problem: Problem, threads: int, rows_per_block: int, loads: int) -> Prepared:
    name = instance("index_sample_staged", _item(problem), problem.index_dtype, loads)
    arguments = (problem.rows, problem.width, divider(problem.picks), rows_per_block)
    shared_bytes = rows_per_block * problem.width * problem.itemsize + PACK_BYTES
    return Kernel(SOURCE, name).prepare(
        ceil_div(problem.rows, rows_per_block), threads, arguments, shared_bytes
    )


def long_rows(problem: Problem, device: Device) -> Prepared | None:
    """The smallest cluster that keeps half of a row. It leaves three tenths of each SM's memory to L1."""
    kept_bytes = device.max_shared_per_block * 7 // 10 // LINE_BYTES * LINE_BYTES
    blocks = power_of_two(ceil_div(problem.width * problem.itemsize, 2 * kept_bytes))
    if blocks > (2 if device.has_clusters else 1):  # a larger one was little faster than L2
        return None
    kernel = Kernel(SOURCE, instance("index_sample_long", _item(problem), problem.index_dtype, LOADS, blocks))
    arguments = (problem.width, problem.picks, divider(kept_bytes // problem.itemsize))
    return kernel.prepare(problem.rows * blocks, largest_block(device), arguments, kept_bytes + PACK_BYTES)


def _tile(problem: Problem, device: Device) -> tuple[int, int]:
    """Threads and rows for a block: as many short rows as one round of loads serves, or one long row."""
    row_bytes = max(1, problem.width * problem.itemsize)
    to_fill_the_gpu = min(device.sm_count * device.max_threads_per_sm // problem.rows, problem.picks // LOADS)
    wanted = max(THREADS, ceil_div(row_bytes, STAGED_BYTES_PER_THREAD), to_fill_the_gpu)
    threads = min(power_of_two(wanted), device.max_threads_per_block)
    rows = min(threads * LOADS // problem.picks, threads * STAGED_BYTES_PER_THREAD // row_bytes)
    return threads, max(1, rows)


def _item(problem: Problem) -> np.dtype:
    return np.dtype(f"u{problem.itemsize}")
