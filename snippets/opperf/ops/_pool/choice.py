"""Chooses pooling's kernel and launch from the kind of shape."""

import math
from typing import NamedTuple

import numpy as np

from opperf.compiler.sources import cuda_source, instance
from opperf.kernel import Kernel, Prepared
from opperf.kernel.divmod import NARROW, divider, divider_dtype, index_type
from opperf.launch import Device, ceil_div
from opperf.ops._common import Plan
from opperf.ops._common.columns import columns_of
from opperf.ops._common.sizes import PACK_BYTES, is_brief, power_of_two
from opperf.ops._pool.geometry import Axis
from opperf.ops._row_sum import choice as sums

SOURCE = cuda_source(__file__, "pool.cu")
DENSE_SOURCE = cuda_source(__file__, "dense.cu")


# The (height, width, vertical stride) that get a kernel of their own. Other windows share one that loops.
UNROLLED = frozenset(
    [
        (height, width, stride)
        for height in (1, 2, 3)
        for width in (1, 2, 3)
        for stride in range(1, height + 1)
    ]
    + [(4, 4, 2), (4, 4, 4), (5, 5, 1), (5, 5, 2), (7, 7, 1)]
)
THREADS = 256
TILE_BYTES = 32 * 1024  # inputs and outputs: an SM holds several tiles, and some load while others compute
LARGEST_TILE_BYTES = 48 * 1024 - 64  # what every GPU allows a block, less the slack for alignment
STRIP_ROWS = 8  # outside shared memory: a strip reads again the rows that it shares with the one above
LARGE_WINDOW = 64  # items

STRIDES = np.dtype([(name, np.int64) for name in ("image", "channel", "row", "column")])
AXIS = np.dtype([(name, np.int32) for name in Axis._fields])
TILING = np.dtype(
    [("planes", np.int64), ("y", AXIS), ("x", AXIS)]
    + [(name, divider_dtype(NARROW)) for name in ("bands", "strips", "columns")]
    + [(name, np.int32) for name in ("planes_per_tile", "band_rows", "strip_rows", "output_at")],
    align=True,
)
DENSE = np.dtype(
    [(name, np.uint32) for name in ("threads", "share", "last")]
    + [(name, divider_dtype(NARROW)) for name in ("vectors", "columns", "strips")]
    + [("y", AXIS), ("x", AXIS)]
)


class Problem(NamedTuple):
    """All that a launch depends on."""

    op: str  # a struct of window.cuh
    dtype: np.dtype
    images: int
    channels: int
    y: Axis
    x: Axis
    strides: tuple[int, ...]  # of the input, in items: image, channel, row, column
    contiguous: bool
    channels_last: bool
    aligned: bool  # whether the input starts on 16 bytes

    @property
    def window(self) -> tuple[int, int, int]:
        window = self.y.window, self.x.window, self.y.stride
        return window if window in UNROLLED else (0, 0, 0)

    @property
    def out_strides(self) -> tuple[int, int, int, int]:
        plane, channels = self.y.outputs * self.x.outputs, self.channels
        if self.channels_last:
            return plane * channels, 1, self.x.outputs * channels, channels
        return plane * channels, plane, self.x.outputs, 1

    @property
    def size(self) -> int:
        return self.images * self.channels * self.y.size * self.x.size

    @property
    def outputs(self) -> int:
        return self.images * self.channels * self.y.outputs * self.x.outputs

    @property
    def is_dense(self) -> bool:
        """Whether the input has no gaps in either layout, and 32-bit offsets reach all of both arrays."""
        row = self.x.size * self.channels
        last = (self.y.size * row, 1, row, self.channels)
        gapless = all(
            step in (dense, 0 if n == 1 else dense)
            for n, step, dense in zip(self.shape, self.strides, last, strict=True)
        )
        return (self.contiguous or (self.channels_last and gapless)) and max(
            self.size, self.outputs
        ) < 2**31 - THREADS

    @property
    def shape(self) -> tuple[int, int, int, int]:
        return self.images, self.channels, self.y.size, self.x.size

    def tile_bytes(self, rows: int) -> int:
        """The inputs and outputs of a band of so many output rows."""
        return (self.y.covered(rows) * self.x.size + rows * self.x.outputs) * self.dtype.itemsize


def choose(problem: Problem, device: Device) -> Plan:
    y, x, outputs = problem.y, problem.x, problem.outputs
    area = y.window * x.window
    if problem.op == "Average" and all(axis.window == axis.size and not axis.padding for axis in (y, x)):
        return mean_of_planes(problem, device)
    if launch := halving(problem, device) or small_windows(problem, device):
        return launch
    few_outputs = outputs < device.sm_count * device.max_threads_per_sm // 8
    apart = area <= 4 * y.stride * x.stride or y.outputs * x.outputs <= 4  # windows barely overlap
    if LARGE_WINDOW <= area < 2**30 and (few_outputs or (apart and not problem.channels_last)):
        return lanes_per_window(problem, device)
    skips_rows = y.stride > y.window  # which staging would read all the same
    smallest_tile = problem.tile_bytes(min(y.outputs, ceil_div(y.window, y.stride)))
    if problem.contiguous and not skips_rows and smallest_tile <= LARGEST_TILE_BYTES:
        return staged(problem, device)
    return direct(problem, device)


def mean_of_planes(problem: Problem, device: Device) -> Plan:
    size = problem.dtype.itemsize
    strides = tuple(step * size for step in problem.strides)
    columns = columns_of(
        problem.shape, strides, (problem.channels, 1, 0, 0), (2, 3), size, 0 if problem.aligned else size
    )
    return sums.choose(columns, problem.dtype, device, scale=1 / columns.along.size)


def halving(problem: Problem, device: Device) -> Prepared | None:
    y, x, size = problem.y, problem.x, problem.dtype.itemsize
    halves = all(
        axis.window == axis.stride == 2 and axis.size == 2 * axis.outputs and not axis.padding
        for axis in (y, x)
    )
    vector = math.gcd(x.outputs, 4 // size)
    keeps_up = vector * size == 4 or is_brief(problem.size * size, device)  # 16 bytes in flight a thread
    if not (halves and keeps_up and problem.contiguous and problem.aligned and problem.is_dense):
        return None
    kernel, threads = (
        Kernel(DENSE_SOURCE, instance("pool_halving", problem.dtype, problem.op, vector)),
        problem.outputs // vector,
    )
    return kernel.prepare(ceil_div(threads, THREADS), THREADS, (threads, divider(x.outputs // vector)))


def small_windows(problem: Problem, device: Device) -> Prepared | None:
    """Takes what is brief, and at any size the windows that would gain nothing from staging or sliding."""
    height, width, stride = problem.window
    area, last, size = height * width, problem.channels_last, problem.dtype.itemsize
    # Under 2**30 items, a 32-bit offset also reaches the padding before the array.
    if not (problem.is_dense and 0 < area <= 25 and problem.x.stride <= width and problem.size < 2**30):
        return None
    if not (is_brief(4 * problem.outputs, device) or (area <= 9 and (last or stride == height))):
        return None
    # A thread takes more only as the GPU fills: channels, and rows if their windows overlap.
    waves = problem.outputs / (device.sm_count * device.max_threads_per_sm)
    vector = 1
    if last and problem.aligned:
        narrow = waves < 1 / 16 or area > 9 or (area <= 4 and problem.size * size <= device.l2_bytes // 2)
        vector = math.gcd(problem.channels, 4 // size if narrow else 4 if area > 4 else PACK_BYTES // size)
    if last:
        overlap = 0 if stride == height else 4 if area > 9 else 1 if stride == 1 else 1 / 8
        rows = min(power_of_two(int(waves * overlap + 0.5)), 4 if stride == 1 else 2)
    elif stride == height or (stride > 1 and area <= 9):  # little is shared, so only 16-bit loads are saved
        rows = 2 if waves > 0.25 and size == 2 else 1
    else:
        rows = min(power_of_two(int(waves * (4 if stride == 1 else 1) + 1)), 4)
    return dense(problem, min(rows, power_of_two(problem.y.outputs)), vector, prefetch=waves < 1.5)


def dense(problem: Problem, rows: int, vector: int, prefetch: bool) -> Prepared:
    """A prefetch hides a small call's index arithmetic. In a large one, other warps do that for nothing."""
    y, x, last = problem.y, problem.x, problem.channels_last
    strips = ceil_div(y.outputs, rows)
    threads = problem.images * problem.channels // vector * strips * x.outputs
    counts = threads, ceil_div(problem.size, threads) * prefetch, problem.size - 1
    shape = np.array([(*counts, *map(divider, (problem.channels // vector, x.outputs, strips)), y, x)], DENSE)
    name = instance("pool_dense", problem.dtype, problem.op, *problem.window, rows, last, vector)
    return Kernel(DENSE_SOURCE, name).prepare(ceil_div(threads, THREADS), THREADS, (shape[0],))


def staged(problem: Problem, device: Device) -> Prepared:
    y, x, size = problem.y, problem.x, problem.dtype.itemsize
    planes = problem.images * problem.channels
    plane_bytes = (y.size * x.size + y.outputs * x.outputs) * size
    row_bytes = (y.stride * x.size + x.outputs) * size
    # Strips should be long, most of all where a window shares all but one row with the one above.
    tile_bytes = TILE_BYTES if 24 * row_bytes <= TILE_BYTES else LARGEST_TILE_BYTES
    threads = THREADS // 2 if y.stride == 1 else THREADS
    share = planes * plane_bytes // (4 * device.sm_count)  # what leaves work for every SM
    tile_bytes = max(2048, min(tile_bytes, share))
    if plane_bytes <= tile_bytes:
        planes_per_tile, band_rows = min(planes, tile_bytes // plane_bytes), y.outputs
    else:
        rows = max(ceil_div(y.window, y.stride), (tile_bytes - problem.tile_bytes(1)) // row_bytes + 1)
        planes_per_tile, band_rows = 1, ceil_div(y.outputs, ceil_div(y.outputs, rows))

    strip_rows = ceil_div(band_rows, max(1, threads // (planes_per_tile * x.outputs)))
    strips = ceil_div(band_rows, strip_rows)
    work = planes_per_tile * strips * x.outputs
    threads = (
        max(2, ceil_div(ceil_div(work, ceil_div(work, 2 * threads)), device.warp_size)) * device.warp_size
    )

    bands = ceil_div(y.outputs, band_rows)
    inputs = ((planes_per_tile - 1) * y.size + y.covered(band_rows)) * x.size * size
    output_at = PACK_BYTES * ceil_div(inputs, PACK_BYTES) + PACK_BYTES
    shared_bytes = output_at + planes_per_tile * band_rows * x.outputs * size + PACK_BYTES
    dividers = map(divider, (bands, strips, x.outputs))
    tiling = np.array([(planes, y, x, *dividers, planes_per_tile, band_rows, strip_rows, output_at)], TILING)
    kernel = Kernel(SOURCE, instance("pool_staged", problem.dtype, problem.op, *problem.window))
    blocks = ceil_div(planes, planes_per_tile) * bands
    return kernel.prepare(blocks, threads, (tiling[0],), shared_bytes)


def direct(problem: Problem, device: Device) -> Prepared:
    vector = PACK_BYTES // problem.dtype.itemsize
    image, channel, row, column = problem.strides
    whole = all(count % vector == 0 for count in (problem.channels, image, row, column))
    if not (problem.channels_last and problem.aligned and channel == 1 and whole):
        vector = 1
    rows = problem.y.outputs
    single_rows = problem.images * problem.channels // vector * rows * problem.x.outputs
    strip_rows = max(1, min(STRIP_ROWS, single_rows // (device.sm_count * device.max_threads_per_sm)))
    strips = ceil_div(rows, strip_rows)
    index, total, layout = _layout(problem, strips, vector)
    name = instance("pool_direct", problem.dtype, problem.op, *problem.window, vector, index)
    return Kernel(SOURCE, name).prepare(ceil_div(total, THREADS), THREADS, (layout, ceil_div(rows, strips)))


def lanes_per_window(problem: Problem, device: Device) -> Prepared:
    lanes = min(device.warp_size, problem.y.window * problem.x.window // 8)
    lane_bits = lanes.bit_length() - 1
    index, total, layout = _layout(problem, problem.y.outputs, 1)
    kernel = Kernel(SOURCE, instance("pool_lanes_per_window", problem.dtype, problem.op, index))
    blocks = ceil_div(total, THREADS >> lane_bits)
    return kernel.prepare(blocks, THREADS, (layout, lane_bits))


def _layout(problem: Problem, strips: int, vector: int) -> tuple[np.dtype, int, np.void]:
    """Number the strips: the index type, their count, and the `Layout` of pool.cu."""
    groups, inner, y, x = problem.channels // vector, problem.channels_last, problem.y, problem.x
    total = problem.images * groups * strips * x.outputs
    index = index_type(total + THREADS)
    divisors = {
        "inner": groups if inner else 1,
        "columns": x.outputs,
        "strips": strips,
        "outer": 1 if inner else groups,
        "window_width": x.window,
    }
    fields = [("in", STRIDES), ("out", STRIDES), ("y", AXIS), ("x", AXIS)]
    fields += [*((name, divider_dtype(index)) for name in divisors), ("total", index)]
    dividers = (divider(divisor, index) for divisor in divisors.values())
    layout = np.array([(problem.strides, problem.out_strides, y, x, *dividers, total)], fields)
    return index, total, layout[0]
