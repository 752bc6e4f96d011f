"""Chooses the kernel of a product, its tile, and the parts of its k."""

import itertools
import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from opperf.arrays import Array
from opperf.compiler.sources import cuda_source, instance
from opperf.kernel import Kernel, TensorMap
from opperf.kernel.divmod import divider
from opperf.launch import ceil_div
from opperf.ops._common.rows import round_up
from opperf.ops._common.scratch import scratch
from opperf.ops._common.sizes import power_of_two
from opperf.ops._common.tensor_cores import SM_90A, STRIP_BYTES, WARPGROUP, has_warpgroups
from opperf.ops._matmul import float32
from opperf.ops._matmul.problem import Operand, Plan, Problem

HOPPER = cuda_source(__file__, "hopper.cu")
PORTABLE = cuda_source(__file__, "portable.cu")
PARTIALS = cuda_source(__file__, "partials.cu")

DEPTH = 64  # as in schedule.cuh
BAND_ROWS = 2048  # a wave of the largest tiles is then about square
MOST_STAGES = 16
BRIEF = 2**20  # results. A single step for so few ends sooner without barriers and tensor maps
BARRIER_BYTES = 16  # for each stage
# For a tile's rows, its columns. Three warpgroups have the registers for no more, and need not take fewer.
COLUMNS = {64: range(16, 257, 16), 128: range(16, 257, 16), 192: range(128, 177, 16)}


class Tile(NamedTuple):
    rows: int
    columns: int
    blocks: int = 1  # in a cluster
    splits: int = 1
    transposed: bool = False  # the kernel computes b.T @ a.T, so its finely chosen columns run along m


def choose(problem: Problem) -> Callable[[Array, Array, Array], None]:
    if problem.dtype == np.float32:
        plan = float32.plan(problem)
    elif has_warpgroups(problem.device) and (problem.k > DEPTH or problem.m * problem.n > BRIEF):
        plan = warpgroups(problem, min(tiles(problem), key=lambda tile: cycles(problem, tile)))
    else:
        plan = warps(problem)
    return plan.launch if plan.splits == 1 else adding_partials(problem, plan)


def tiles(problem: Problem) -> Iterator[Tile]:
    """All that Hopper's kernel can do. k is split only to fill SMs that would stand idle."""
    device = problem.device
    for transposed in (False, True):
        m, n, k, *_ = _transpose(problem) if transposed else problem
        sides = [(rows, columns) for rows in COLUMNS for columns in COLUMNS[rows] if columns < n + 16]
        for (rows, columns), blocks in itertools.product(sides, (1, 2)):
            if blocks == 1 or (device.has_clusters and m > rows):
                room = device.sm_count // (round_up(ceil_div(m, rows), blocks) * ceil_div(n, columns))
                for splits in {1, _splits(k, room)}:
                    yield Tile(rows, columns, blocks, splits, transposed)


def cycles(problem: Problem, tile: Tile) -> float:
    """An estimate, fitted to an H100's times. The busiest SM takes whole tiles, and all SMs share L2."""
    rows, columns, blocks, splits, transposed = tile
    problem = _transpose(problem) if transposed else problem
    m, n, k, a, b, _, device = problem
    down, across = ceil_div(m, rows * blocks), ceil_div(n, columns)
    waves = ceil_div(down * blocks * across * splits, device.sm_count)
    steps, width = ceil_div(min(_part(k, splits), k), DEPTH), _loaded_columns(problem, columns)
    of_a, of_b = _straddling(a), _straddling(b) * width / columns

    products, reads = rows * columns / 52, rows / 92 * (64 + columns)
    loads = 1.2 * (rows + width) + 0.5 * (of_a * min(rows, m) + of_b * min(columns, n) / blocks)
    # TMA takes longer over a row of zeros beyond the array's edge than over one that it reads.
    zeros = max(min(down * blocks * rows - m, rows), min(across * columns - n, columns / blocks))
    step, at_the_edge = (_overlapped(products, reads, loads + extra) for extra in (0, 1.45 * zeros))
    busiest = steps * ((waves - 1) * step + at_the_edge) + 1300 * waves
    l2 = 2.7 * steps * splits * (of_a * m * across + of_b * n * down) / device.sm_count
    memory = (m * k + k * n + m * n) / 1075
    last_store = 0.08 * rows * columns * (1 + transposed / 3)
    second_launch = (3000 + splits * m * n / 340) * (splits > 1)
    return _overlapped(busiest, l2, memory) + last_store + second_launch + 100 * (blocks > 1)


def _overlapped(*times: float) -> float:
    """A little more than the longest: units that work side by side also hold each other up."""
    return sum(time**2.6 for time in times) ** (1 / 2.6)


def _straddling(operand: Operand) -> float:
    """What a box's 128-byte rows cost L2 where they straddle its lines, or even its 32-byte sectors."""
    return {64: 1.0, 32: 1.1, 16: 1.27}.get(math.gcd(operand.pitch, 64), 1.77)


def warpgroups(problem: Problem, tile: Tile) -> Plan:
    rows, columns, blocks, splits, transposed = tile
    steps = 2 if rows + columns <= 224 else 1  # in a stage, so that at least three stages fit
    problem = _transpose(problem) if transposed else problem
    a, b, dtype, device = problem.a, problem.b, problem.dtype, problem.device
    stage = steps * (rows + _loaded_columns(problem, columns)) * DEPTH * dtype.itemsize + BARRIER_BYTES
    strips = rows // 16 * STRIP_BYTES
    stages = min((device.max_shared_per_block - strips) // stage, MOST_STAGES)
    out = dtype if splits == 1 else np.float32
    layout = a.along_k, b.along_k, transposed
    name = instance("matmul_warpgroups", dtype, out, rows, columns, stages, steps, blocks, *layout)
    schedule, size = _schedule(problem, rows * blocks, columns, splits)
    # The fewest blocks that need no further wave: they share L2 and the power with fewer others.
    clusters = ceil_div(size, ceil_div(size, device.sm_count // blocks))
    launch = Kernel(HOPPER, name, SM_90A).prepare(
        clusters * blocks, WARPGROUP + 2 * rows, (schedule,), stages * stage + strips
    )
    a_box = (rows if a.along_k else DEPTH, 64)
    b_box = ((columns if b.along_k else DEPTH) // blocks, 64)
    if transposed:
        return Plan(lambda a, b, out: launch(TensorMap(b, a_box), TensorMap(a, b_box), out), splits)
    return Plan(lambda a, b, out: launch(TensorMap(a, a_box), TensorMap(b, b_box), out), splits)


def warps(problem: Problem) -> Plan:
    m, n, k, a, b, dtype, device = problem
    fills_the_gpu = ceil_div(m, 128) * ceil_div(n, 128) >= device.sm_count and min(m, n) > 64
    side = 128 if fills_the_gpu and device.compute_capability >= (7, 5) else 64
    stage = 2 * side * DEPTH * dtype.itemsize
    stages = min(device.max_shared_per_block // stage, 3)
    splits = _splits(k, 2 * device.sm_count // (ceil_div(m, side) * ceil_div(n, side)))
    out = dtype if splits == 1 else np.float32
    kernel = Kernel(PORTABLE, instance("matmul_warps", dtype, out, side, stages, a.along_k, b.along_k))
    schedule, size = _schedule(problem, side, side, splits)
    return Plan(kernel.prepare(size, 128, (a.pitch, b.pitch, schedule), stages * stage), splits)


def adding_partials(problem: Problem, plan: Plan, activation: str | None = None) -> Callable[..., None]:
    """With an `activation` of activation.cuh, the launch takes a bias too, and applies both."""
    shape = (plan.splits, problem.m, problem.n)
    vector = math.gcd(problem.n if activation else problem.m * problem.n, 4)
    size, width = problem.m * problem.n // vector, max(256 // power_of_two(ceil_div(plan.splits, 4)), 8)
    name = instance("matmul_add_partials", problem.dtype, vector, bool(activation), activation or "Identity")
    scalars = size, plan.splits, width.bit_length() - 1, problem.n
    add = Kernel(PARTIALS, name).prepare(ceil_div(size, width), 256, scalars, early=True)

    def launch(a: Array, b: Array, out: Array, bias: Array | None = None) -> None:
        partials = scratch(out, shape, np.float32)
        plan.launch(a, b, partials)
        add(partials, out, bias)

    return launch


def _transpose(problem: Problem) -> Problem:
    return problem._replace(m=problem.n, n=problem.m, a=problem.b, b=problem.a)


def _splits(k: int, most: int) -> int:
    """Up to `most` parts of at least four steps, none of them empty."""
    return ceil_div(k, max(_part(k, max(most, 1)), 4 * DEPTH))


def _part(k: int, splits: int) -> int:
    """An even number of steps, since a stage may hold two."""
    return round_up(ceil_div(k, splits), 2 * DEPTH)


def _loaded_columns(problem: Problem, columns: int) -> int:
    return columns if problem.b.along_k else round_up(columns, 64)


def _schedule(problem: Problem, rows: int, columns: int, splits: int) -> tuple[np.void, int]:
    """The struct of schedule.cuh, and its size."""
    m, n, k, *_ = problem
    down, across = ceil_div(m, rows), ceil_div(n, columns)
    band = ceil_div(down, ceil_div(m, BAND_ROWS))
    size = down * across * splits
    counts = np.array([m, n, k, size, across, _part(k, splits)], np.uint32)
    dividers = map(divider, (down * across, band * across, band, (down - 1) % band + 1))
    return np.void(b"".join(field.tobytes() for field in (counts, *dividers))), size
