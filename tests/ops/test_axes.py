"""ops.sum and ops.softmax along any axes."""

import math

import numpy as np
import pytest

from opperf import emulator, ops
from opperf.arrays import empty
from opperf.kernel import observe
from opperf.kernel.divmod import WIDE
from opperf.measure import Data, Tolerance
from opperf.measure.check import assert_close
from opperf.ops import _row_sum, _softmax, reference
from opperf.ops._common import columns
from support.altered import altered

BOTH = pytest.mark.parametrize("name", ["sum", "softmax"])


def normal(shape, dtype="float32"):
    x = empty(np.empty(shape, dtype))
    x[...] = Data().normal(shape, dtype)
    return x


def check(backend, name, x, axis):
    """Hold a call against NumPy. Returns its launches."""
    launches = []
    with observe(launches.append):
        got = getattr(ops, name)(backend.array(x), axis)
    assert got.dtype == x.dtype and got.flags.c_contiguous
    want = getattr(reference, name)(x.astype(np.float64), axis)
    tolerance = Tolerance(reduction=16, magnitude=math.sqrt(x.size // want.size) if name == "sum" else 0)
    assert_close(backend.numpy(got), want, tolerance)
    return launches


VIEWS = {
    "vectors": (normal((3, 70, 24), "float16"), 1),
    "odd columns": (normal((3, 70, 23)), -2),
    "short columns": (normal((2, 1100)), 0),
    "several batches": (normal((3100, 16)), 0),
    "unaligned": (normal((3, 70, 24))[:, :, 1:21], 1),
    "reversed": (normal((3, 70, 24))[::-1, ::-1, ::-1], 1),
    "broadcast": (np.broadcast_to(normal((3, 1, 24)), (3, 70, 24)), 1),
    "transposed": (normal((70, 24)).T, -1),
    "transposed into rows": (normal((70, 24)).T, 0),
    "unevenly spaced rows": (normal((3, 9, 40))[:, :7], 2),
    "all but the channels": (normal((5, 3, 4, 6), "float16"), (0, 2, 3)),
    "all of a gapped view": (normal((9, 40))[:, :33], None),
    "all of a transpose": (normal((9, 40)).T, None),
    "none": (normal((9, 40)), ()),
}


@BOTH
@pytest.mark.parametrize("view", VIEWS)
def test_any_view_takes_one_launch_and_no_copy(backend, either_size, name, view):
    [launch] = check(backend, name, *VIEWS[view])
    assert name in launch.kernel.name
    assert ("_held<" in launch.kernel.name) == (either_size == "small")


@BOTH
@pytest.mark.parametrize(
    ("shape", "team"),
    [((70, 4), "4, 1, 1"), ((9, 40), "4, 16, 1"), ((2, 2311), "1, 0, 4")],
    ids=["a thread", "lanes", "a block"],
)
def test_each_team_that_holds_a_column(backend, name, shape, team):
    [launch] = check(backend, name, normal(shape), 1)
    assert launch.kernel.name.startswith(f"{name}_held<float, {team},")


@BOTH
def test_few_long_columns_are_shared_among_blocks(backend, name):
    launches = check(backend, name, normal((33001, 8)), 0)
    assert all(launch.grid[1] > 1 for launch in launches)
    assert name == "softmax" or not launches[0].args[2].any(), "the workspace is left dirty"


@pytest.mark.parametrize(
    ("shape", "axis", "sliced"),
    [((150, 260), 0, False), ((30, 3, 151), (0, 2), True), ((9, 3, 151), (0, 2), False)],
    ids=["many columns", "long planes", "short planes"],
)
def test_only_few_long_columns_of_a_sum_are_sliced(backend, shape, axis, sliced):
    x, launches = Data().integers(1, 8, shape, "float32"), []
    with altered(sm_count=8, l2_bytes=2**25 if axis == 0 else 0), observe(launches.append):
        got = ops.sum(backend.array(x), axis)
    assert (backend.numpy(got) == x.sum(axis)).all()
    assert launches[0].kernel.name.startswith("sum_columns") and (launches[0].grid[1] > 1) == sliced


@pytest.mark.parametrize(("rows", "block"), [(700, 128), (800, 256)])
def test_very_many_small_teams_share_larger_blocks(backend, rows, block):
    with altered(sm_count=1):
        [launch] = check(backend, "softmax", normal((rows, 2)), 1)
    assert launch.block[0] == block


@pytest.mark.parametrize("l2_bytes", [2**21, 2**19, 0], ids=["brief", "middling", "huge"])
def test_each_size_of_a_sum_counts_every_element_once(backend, l2_bytes):
    """Small integers sum exactly, so a slice that is lost or added twice cannot hide in the tolerance."""
    x, launches = Data().integers(1, 8, (20011, 8), "float32"), []
    with altered(l2_bytes=l2_bytes), observe(launches.append):
        got = ops.sum(backend.array(x), 0)
    assert (backend.numpy(got) == x.sum(axis=0)).all()
    assert launches[0].grid[1] > 1 and not launches[0].args[2].any()


@BOTH
def test_non_finite_values_spoil_their_own_column_only(backend, either_size, name):
    x = normal((70, 8))
    x[69, 0], x[3, 1], x[:40, 2], x[:, 3], x[69, 4] = np.nan, np.inf, -np.inf, -np.inf, -np.inf
    check(backend, name, x, 0)


@BOTH
def test_64_bit_offsets(backend, large, name, monkeypatch):
    monkeypatch.setattr(columns, "index_type", lambda largest: WIDE)
    for module in (_row_sum, _softmax):
        monkeypatch.setattr(module, "_plan", module._plan.__wrapped__)
    assert "unsigned long long" in check(backend, name, *VIEWS["reversed"])[0].kernel.name


@pytest.mark.huge
def test_offsets_past_2_to_the_31(cupy):
    x = cupy.zeros((2**21 + 1, 4, 256), "float16")
    x[-1, :, -1] = 1
    assert ops.sum(x, 1)[-1, -2:].tolist() == [0, 4]
    assert ops.sum(x, 0)[-1, -2:].tolist() == [0, 1]
    assert ops.softmax(x, 1)[-1, -1, -2:].tolist() == [0.25, 0.25]


@BOTH
@pytest.mark.needs("g++")
def test_64_lane_warps(either_size, name):
    x, axis = VIEWS["odd columns"]
    with emulator.warp_size(64):
        got = getattr(ops, name)(x, axis)
    assert_close(got, getattr(reference, name)(x.astype(float), axis), Tolerance(reduction=70))


@pytest.mark.parametrize("keepdims", [False, True])
@pytest.mark.parametrize(
    ("shape", "axis"),
    [
        ((2, 3), None),
        ((2, 3), np.int8(-2)),
        ((2, 0), 1),
        ((2, 0), 0),
        ((0,), None),
        ((), None),
        ((1, 1), (0, 1)),
    ],
)
def test_a_sum_has_numpys_shape(backend, shape, axis, keepdims):
    x = np.ones(shape, np.float32)
    got = backend.numpy(ops.sum(backend.array(x), axis, keepdims))
    np.testing.assert_array_equal(got, x.sum(axis, keepdims=keepdims), strict=True)


@BOTH
@pytest.mark.parametrize(
    ("axis", "error", "message"),
    [
        (2, np.exceptions.AxisError, "axis 2 is out of bounds"),
        (-3, ValueError, "out of bounds"),
        ((0, -2), ValueError, "repeated"),
        (1.0, TypeError, "axis must be an integer"),
        (True, TypeError, "axis must be an integer"),
        ([0], TypeError, "axis must be an integer"),
    ],
)
def test_a_bad_axis_is_refused(name, axis, error, message):
    with pytest.raises(error, match=message):
        getattr(ops, name)(np.ones((2, 0), np.float32), axis)
