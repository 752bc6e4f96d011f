"""The C++ runtime as ctypes sees it. The types mirror those of runtime/state.h."""

import ctypes as c
from enum import IntEnum
from functools import cache

import numpy as np

from opperf.emulator import build

PARAMETER_BYTES = 32768


class Space(IntEnum):
    GLOBAL = 0
    READ_ONLY = 1
    SHARED = 2
    CONSTANT = 3  # constants and parameters, which traces leave out
    HIDDEN = 4  # the compiler's own variables, likewise


class Problem(IntEnum):
    NONE = 0
    OUT_OF_BOUNDS = 1
    INDEX = 2
    MISALIGNED = 3
    WRITE_TO_READ_ONLY = 4
    RACE = 5
    BARRIER = 6
    GRID_BARRIER = 7
    COLLECTIVE = 8
    NOT_IN_MASK = 9
    SOURCE_LANE = 10
    TRAP = 11
    STACK_OVERFLOW = 12
    ENDLESS = 13
    TRACE_FULL = 14
    GRID_TOO_LARGE = 15


class Region(c.Structure):
    _fields_ = (("begin", c.c_size_t), ("end", c.c_size_t), ("space", c.c_int32))


class Config(c.Structure):
    _fields_ = (
        ("entry", c.c_size_t),
        ("grid", c.c_uint32 * 3),
        ("block", c.c_uint32 * 3),
        ("warp_size", c.c_uint32),
        ("tracing", c.c_uint32),
        ("cooperative", c.c_uint32),
        ("regions", c.POINTER(Region)),
        ("region_count", c.c_size_t),
        ("max_steps", c.c_uint64),
        ("max_events", c.c_uint64),
        ("max_resident", c.c_uint64),
    )


class Fault(c.Structure):
    _fields_ = (
        ("problem", c.c_int32),
        ("access", c.c_int32),
        ("other_access", c.c_int32),
        ("thread", c.c_uint32),
        ("other_thread", c.c_uint32),
        ("block", c.c_uint64),
        ("pc", c.c_size_t),
        ("other_pc", c.c_size_t),
        ("address", c.c_size_t),
        ("number", c.c_int64),
        ("text", c.c_char_p),
    )


EVENT = np.dtype(
    [(name, np.uint64) for name in ("block", "pc", "address")]
    + [(name, np.uint32) for name in ("request", "thread", "size", "region", "access")],
    align=True,
)


@cache
def library() -> c.CDLL:
    loaded = c.CDLL(str(build.runtime_library()))
    loaded.opperf_launch.restype = c.POINTER(Fault)
    loaded.opperf_events.restype = c.c_void_p
    return loaded


def address_of(symbol: str) -> int:
    return c.addressof(c.c_char.in_dll(library(), symbol))


def run(config: Config, parameters: bytes) -> Fault:
    c.memmove(address_of("opperf_parameters"), parameters, len(parameters))
    return library().opperf_launch(c.byref(config)).contents


def events() -> np.ndarray:
    """The accesses of the last launch, if it was traced."""
    count = c.c_size_t()
    start = library().opperf_events(c.byref(count))
    return np.frombuffer(c.string_at(start, count.value * EVENT.itemsize), EVENT)
