"""Teams that each hold one column of a small array in registers: the host's half of include/held.cuh."""

from typing import Any, NamedTuple

import numpy as np

from opperf.compiler.sources import instance
from opperf.kernel import Kernel, Prepared
from opperf.kernel.divmod import NARROW, index_type
from opperf.launch import Device, ceil_div
from opperf.ops._common.axes import Axes
from opperf.ops._common.rows import round_up
from opperf.ops._common.sizes import (
    LINE_BYTES,
    PACK_BYTES,
    SECTOR_BYTES,
    is_brief,
    largest_block,
    power_of_two,
)


class Held(NamedTuple):
    """Each of a team's `threads` makes `loads` loads of `vector` elements. `along` counts vectors.

    A team `is_block`, or shares its `block` of threads with others.
    """

    kept: Axes
    along: Axes
    vector: int
    loads: int
    threads: int
    is_block: bool
    block: int

    def instance(self, name: str, dtype: np.dtype, *more: Any) -> str:
        """Of a kernel template. `more` are its arguments after those of the Team."""
        lanes, types = (
            0 if self.is_block else self.threads,
            (self.kept.type_name(NARROW), self.along.type_name(NARROW)),
        )
        return instance(name, dtype, self.vector, lanes, self.loads, *types, *more)

    @property
    def structs(self) -> tuple[np.void, np.void]:
        return self.kept.struct(NARROW), self.along.struct(NARROW)

    def prepare(
        self,
        source: str,
        name: str,
        dtype: np.dtype,
        *scalars: Any,
        more: tuple[int, ...] = (),
        early: bool = False,
    ) -> Prepared:
        blocks = ceil_div(self.kept.size * self.threads, self.block)
        kernel = Kernel(source, self.instance(name, dtype, *more))
        return kernel.prepare(blocks, self.block, (*self.structs, *scalars), early=early)


def hold(kept: Axes, along: Axes, vector: int, itemsize: int, device: Device, most: int = 8) -> Held | None:
    """The teams, unless the array is too large to gain from them, or a thread would hold over `most`."""
    run_bytes = along.lengths[-1] * itemsize if along.a[-1] == 1 else itemsize
    column_bytes, vector_bytes = along.size * itemsize, vector * itemsize
    scattered = run_bytes < min(SECTOR_BYTES, column_bytes)
    along = along.in_vectors(vector)
    loads = kept.size * along.size
    each_sm = loads // device.sm_count
    if scattered:  # small teams leave a warp many neighbouring columns to read together
        count = 8 if each_sm > 512 or 64 < along.size <= 256 else 4
    else:  # one load a thread while the GPU has room, and never so many that a team reads less than a line
        useful = max(power_of_two(column_bytes // LINE_BYTES), PACK_BYTES // vector_bytes)
        count = min(useful, 4 if vector_bytes >= 8 else 8, power_of_two(each_sm // 256))
        for_a_warp = power_of_two(ceil_div(along.size, device.warp_size))
        if for_a_warp <= min(4, 16 // vector):  # a warp needs no barrier
            count = max(count, for_a_warp)
        elif count < for_a_warp:
            count = min(count, power_of_two(each_sm // 1024))
    count = max(min(count, most), power_of_two(ceil_div(along.size, largest_block(device))))
    threads = ceil_div(along.size, count)
    is_block = threads > device.warp_size
    threads = round_up(threads, device.warp_size) if is_block else power_of_two(threads)
    # What a load costs, as bytes: a 16-bit one as much as one of 8, and a scattered one up to two sectors.
    cost = 8 if vector_bytes == 2 else vector_bytes
    if scattered:
        cost = 2 * SECTOR_BYTES if threads > 4 else SECTOR_BYTES // 2
    if count > most or not is_brief(loads * cost, device) or index_type(kept.reach + along.reach) != NARROW:
        return None
    # Small blocks reach more SMs, until there are so many that starting them takes longer than their work.
    block = threads if is_block else 128 if kept.size * threads < 768 * device.sm_count else 256
    return Held(kept, along, vector, power_of_two(ceil_div(along.size, threads)), threads, is_block, block)
