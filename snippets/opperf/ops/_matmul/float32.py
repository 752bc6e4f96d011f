"""Plans a float32 product: streamed if one side is a few rows, otherwise in the tiles that cost least."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from opperf.compiler.sources import cuda_source, instance
from opperf.kernel import Kernel
from opperf.launch import ceil_div
from opperf.ops._common.rows import round_up
from opperf.ops._common.sizes import power_of_two
from opperf.ops._matmul.problem import Plan, Problem

SOURCE = cuda_source(__file__, "float32.cu")
STREAM_THREADS = 256  # as in float32.cu
FEW = 4  # from five rows on, the smallest tiles are as fast as streaming
BRIEF = 2**22  # a matrix of up to this many elements streams in about the time of a launch


class Tile(NamedTuple):
    """The template arguments of matmul_register_tiles."""

    rows: int
    columns: int
    depth: int
    thread_rows: int
    thread_columns: int
    blocks: int  # that an SM has registers for

    @property
    def threads(self) -> int:
        return self.rows // self.thread_rows * self.columns // self.thread_columns


class Speed(NamedTuple):
    rate: int  # the multiply-adds in a cycle of an SM that is full of such blocks. Its peak is 128
    latency: int  # the cycles for one value of k that a lone block cannot get under


# Fitted to times on an H100. Smaller tiles are deeper, so that a thread has as many loads in flight.
TILES = {
    Tile(128, 128, 8, 16, 8, 2): Speed(102, 80),
    Tile(128, 64, 16, 8, 8, 3): Speed(100, 56),
    Tile(64, 64, 16, 8, 8, 4): Speed(94, 56),
    Tile(32, 32, 32, 4, 4, 8): Speed(70, 31),
    Tile(16, 64, 32, 4, 4, 6): Speed(60, 33),
}


def plan(problem: Problem) -> Plan:
    if min(problem.m, problem.n) <= FEW:
        return streamed(problem)
    return tiled(problem, *cheapest(problem))


def cheapest(problem: Problem) -> tuple[Tile, int]:
    return min(choices(problem), key=lambda choice: cycles(problem, *choice))


def choices(problem: Problem) -> Iterator[tuple[Tile, int]]:
    """Each tile, with the splits of k that just fit from one to twelve blocks on every SM."""
    places = [load * problem.device.sm_count for load in range(1, 13)]
    for tile in TILES:
        splits = {max(room // _count(problem, tile), 1) for room in places}
        yield from ((tile, count) for count in sorted({1, *splits}))


def cycles(problem: Problem, tile: Tile, splits: int) -> float:
    """An estimate for the busiest SM. Its arithmetic and its latency overlap, but not perfectly."""
    depth, splits = _parts(problem.k, splits, tile.depth)
    load = ceil_div(_count(problem, tile) * splits, problem.device.sm_count)
    load = round_up(load, 128 // tile.threads)  # the warps are dealt out to the four quarters of an SM
    # Blocks that end together are replaced together, so a last wave may fill some SMs and skip others.
    unfilled = -load % tile.blocks if load > tile.blocks else 0
    rate, latency = TILES[tile]
    step = math.hypot((load + unfilled / 2) * tile.rows * tile.columns / rate, latency)
    second_launch = (6000 + splits * problem.m * problem.n / 400) * (splits > 1)
    ends = 2 * tile.thread_rows  # the first loads and the stores, counted in values of k
    return step * (depth + ends) + second_launch


def tiled(problem: Problem, tile: Tile, splits: int, activation: str | None = None) -> Plan:
    """With an `activation` of activation.cuh and no split, the launch takes a bias too, and applies both."""
    m, n, k, a, b, *_ = problem
    depth, splits = _parts(k, splits, tile.depth)
    stage = 4 * ((tile.rows + tile.columns) * tile.depth + 64)  # with the gaps of both operands
    epilogue = (True, activation) if activation and splits == 1 else (False, "Identity")
    kernel = Kernel(SOURCE, instance("matmul_register_tiles", *tile, a.along_k, b.along_k, *epilogue))
    scalars = m, n, k, a.pitch, b.pitch, depth
    launch = kernel.prepare((_count(problem, tile), splits), tile.threads, scalars, 2 * stage)
    return Plan(lambda a, b, out, bias=None: launch(a, b, out, bias), splits)


def streamed(problem: Problem) -> Plan:
    m, n, k, x, w, _, device = problem
    strides = n, 1
    if swapped := n < m:
        m, n, x, w, strides = n, m, w, x, (1, n)
    # A thread takes four quads of k or more, and a block reads runs of 128 bytes or more. A brief launch
    # gives up both for a shorter chain of loads.
    each, most = (4, 128) if n * k <= BRIEF else (16, 32)
    team = min(power_of_two(ceil_div(k, each)), STREAM_THREADS if w.along_k else most)
    blocks = ceil_div(n, 4 * STREAM_THREADS // team)
    depth, splits = _parts(k, max(min(2 * device.sm_count // blocks, k // (16 * team)), 1), 4)
    kernel = Kernel(SOURCE, instance("matmul_streamed", power_of_two(m), x.along_k, w.along_k))
    scalars = m, n, k, x.pitch, w.pitch, depth, *strides, team.bit_length() - 1
    launch = kernel.prepare((blocks, splits), STREAM_THREADS, scalars)
    return Plan((lambda a, b, out: launch(b, a, out)) if swapped else launch, splits)


def _count(problem: Problem, tile: Tile) -> int:
    return ceil_div(problem.m, tile.rows) * ceil_div(problem.n, tile.columns)


def _parts(k: int, most: int, step: int) -> tuple[int, int]:
    """The depth and the number of up to `most` parts of k, in whole steps and none of them empty."""
    depth = step * ceil_div(k, step * most)
    return depth, ceil_div(k, depth)
