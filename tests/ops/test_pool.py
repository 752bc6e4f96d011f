import itertools
import math
from dataclasses import replace

import numpy as np
import pytest

from opperf import emulator, ops
from opperf.arrays import bfloat16, empty
from opperf.kernel import observe
from opperf.kernel.divmod import WIDE
from opperf.launch import device
from opperf.measure import Tolerance
from opperf.measure.check import assert_close
from opperf.ops import _pool, reference
from opperf.ops._pool import choice, describe
from support.altered import altered

ONES = np.ones((1, 1, 5, 5), np.float32)


def normal(shape, dtype=np.float32, offset=0):
    x = empty(ONES, (math.prod(shape) + offset,), dtype)[offset:].reshape(shape)
    x[...] = np.random.default_rng(0).standard_normal(shape)
    return x


def channels_last(shape, dtype=np.float32, offset=0):
    return normal((shape[0], *shape[2:], shape[1]), dtype, offset).transpose(0, 3, 1, 2)


def spoiled(x):
    """With a NaN, an infinity of each sign, and a corner in which every item is minus infinity."""
    x[..., :3, :3] = -np.inf
    x[..., 0, -1, -1], x[..., -1, 0, -1], x[..., 0, x.shape[-2] // 2, 0] = np.nan, np.inf, -np.inf
    return x


def check(backend, name, x, *arguments):
    """Hold the operator against its reference, and return the name of the kernel that ran."""
    launches = []
    with observe(launches.append):
        got = getattr(ops, name)(backend.array(x), *arguments)
    with np.errstate(invalid="ignore"):
        want = getattr(reference, name)(x.astype(np.float64), *arguments)
    area = math.prod(np.broadcast_to(arguments[0], 2))
    assert got.dtype == x.dtype
    assert_close(got, want, Tolerance(reduction=area, magnitude=0.5, exact=name == "max_pool2d"))
    return launches[0].kernel.name


def modes(size):
    """Each legal (kernel, stride, padding, ceil_mode) of a few windows on a square plane."""
    for kernel, stride, ceil_mode in itertools.product([2, 3, (4, 3)], [(2, 1), (2, 3)], [False, True]):
        sides = np.broadcast_to(kernel, 2)
        for padding in itertools.product(*(range(side // 2 + 1) for side in sides)):
            if all(size + 2 * np.array(padding) >= sides):
                yield kernel, stride, padding, ceil_mode


@pytest.mark.parametrize("size", [1, 2, 5, 6, 23])
@pytest.mark.parametrize("planner", [choice.choose, choice.staged, choice.direct])
def test_every_mode(backend, size, planner, monkeypatch):
    monkeypatch.setattr(_pool, "choose", planner)
    monkeypatch.setattr(_pool, "_prepare", _pool._prepare.__wrapped__)
    x = normal((2, size, size))
    for mode in modes(size):
        check(backend, "max_pool2d", x, *mode)
        for count_include_pad in (True, False):
            check(backend, "avg_pool2d", x, *mode, count_include_pad)


KINDS = {
    "several planes a block": (lambda: normal((9, 40, 7, 7), np.float16, 3), (3, 1, 1), "staged"),
    "bands of a plane": (lambda: normal((1, 2, 131, 67), offset=1), (3, 2, 1, True), "staged"),
    "more columns than threads": (lambda: normal((2, 5, 1201), np.float16), (3, 1, 1), "staged"),
    "rows too long to stage": (lambda: normal((1, 5, 5003)), (3, 2, 1), "direct"),
    "reversed and transposed": (
        lambda: normal((2, 3, 19, 21)).swapaxes(2, 3)[..., ::-1],
        (3, 2, 1),
        "direct",
    ),
    "channels-last": (lambda: channels_last((3, 64, 36, 35), bfloat16), (3, 1, 1), "3, 3, 1, 8,"),
    "channels-last, unaligned": (lambda: channels_last((2, 8, 9, 9), offset=1), (3, 2, 1), "3, 3, 2, 1,"),
    "rows that no window holds": (lambda: normal((2, 3, 19, 21)), (2, 3, 1, True), "direct"),
    "nearly global": (lambda: normal((2, 37, 8, 9)), (8, 8, 0), "lanes_per_window"),
    "large and padded": (lambda: normal((3, 50, 47)), ((21, 19), 17, (10, 4), True), "lanes_per_window"),
}


@pytest.mark.parametrize("name", ["max_pool2d", "avg_pool2d"])
@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_shape(backend, name, kind, monkeypatch):
    monkeypatch.setattr(choice, "small_windows", lambda problem, device: None)
    monkeypatch.setattr(_pool, "_prepare", _pool._prepare.__wrapped__)
    make, arguments, kernel = KINDS[kind]
    assert kernel in check(backend, name, make(), *arguments)
    check(backend, name, spoiled(make()), *arguments)


# With each array, how many threads a GPU may run at once for it to get this kernel.
DENSE = {
    "halving": (lambda: normal((2, 9, 6, 12), np.float16), (2, 2, 0), 2048, "halving<__half, {}, 2>"),
    "halving to an odd width": (lambda: normal((9, 6, 10)), (2, 2, 0), 2048, "halving<float, {}, 1>"),
    "unaligned halving": (lambda: normal((9, 6, 10), offset=1), (2, 2, 0), 2048, "2, 2, 2, 1, false, 1>"),
    "strips": (lambda: normal((2, 3, 13, 9), np.float16), (3, (2, 1), 1, True), 64, "3, 3, 2, 2, false, 1>"),
    "channels-last strips": (
        lambda: channels_last((2, 8, 7, 9), np.float16),
        ((3, 2), 1, (1, 0)),
        64,
        "3, 2, 1, 4, true, 4>",
    ),
    "channels-last strips that overlap little": (
        lambda: channels_last((2, 8, 13, 9)),
        (3, 2, 1),
        32,
        "3, 3, 2, 2, true, 4>",
    ),
    "two rings of padding": (
        lambda: channels_last((2, 6, 7, 9), np.float16),
        (5, 1, 2),
        512,
        "5, 5, 1, 4, true, 2>",
    ),
    "odd channels": (lambda: channels_last((2, 3, 7, 9)), (2, 2, 1, True), 2048, "2, 2, 2, 1, true, 1>"),
}


@pytest.mark.parametrize(("name", "op"), [("max_pool2d", "Largest"), ("avg_pool2d", "Average")])
@pytest.mark.parametrize("kind", DENSE)
def test_each_kind_of_small_window(backend, name, op, kind):
    make, arguments, threads, kernel = DENSE[kind]
    with altered(sm_count=1, max_threads_per_sm=threads):
        assert check(backend, name, make(), *arguments).endswith(kernel.format(op))
        check(backend, name, spoiled(make()), *arguments)


@pytest.mark.parametrize(
    "make",
    [
        lambda: normal((2, 37, 7, 7), np.float16, 1),
        lambda: channels_last((2, 24, 7, 7), np.float16),
        lambda: normal((2, 6, 7, 8))[::-1, 1:, :, :7],
    ],
    ids=["unaligned", "channels-last", "a view"],
)
def test_the_average_of_a_whole_plane_is_a_sum(backend, either_size, make):
    assert "sum_" in check(backend, "avg_pool2d", make(), 7, 1, 0)
    check(backend, "avg_pool2d", spoiled(make()), 7, 3, 0, True)


@pytest.mark.parametrize("side", [8, 40, 200])
def test_every_team_of_a_sum_makes_a_mean(backend, large, side):
    assert "row_sum_" in check(backend, "avg_pool2d", normal((2, side, side)) + 3, side, 1, 0)


@pytest.mark.needs("g++")
def test_warps_of_64(backend, either_size):
    with emulator.warp_size(64):
        check(backend, "avg_pool2d", normal((3, 40, 41)), 40, 1, 0)
        check(backend, "avg_pool2d", normal((3, 35, 35), np.float16), 3, 1, 1)


def test_a_window_of_padding_only_is_left_out(backend):
    assert ops.max_pool2d(backend.array(ONES), 2, 2, 1, ceil_mode=True).tolist() == [[[[1] * 3] * 3]]


def test_what_an_average_counts(backend):
    """A row of 4 in windows of 3: the last holds one item, one of padding and one of overhang."""
    x = backend.array(np.array([[[1, 2, 3, 4]]], np.float32))
    assert ops.avg_pool2d(x, (1, 3), (2, 2), (0, 1), True).tolist() == [[[1, 3, 2]]]
    assert ops.avg_pool2d(x, (1, 3), (2, 2), (0, 1), True, False).tolist() == [[[1.5, 3, 4]]]


def test_float16_is_summed_in_float32(backend, either_size):
    x = backend.array(np.full((1, 7, 7), 60000, np.float16))
    assert (ops.avg_pool2d(x, 3, 1, 0) == 60000).all()


def test_channels_last_is_kept(backend):
    x = channels_last((2, 6, 7, 7))
    check(backend, "max_pool2d", x, 3, 2, 1)
    assert ops.max_pool2d(backend.array(x), 3, 2, 1).transpose(0, 2, 3, 1).flags.c_contiguous


def test_spellings_of_one_call(backend):
    x = backend.array(normal((2, 6, 6)))
    want = ops.max_pool2d(x, 2, 2, 0)
    for arguments in [(2, None, 0), ([2, 2], (2,), (0, 0)), (np.int64(2), 2, np.int32(0))]:
        assert (ops.max_pool2d(x, *arguments) == want).all()


@pytest.mark.parametrize("shape", [(0, 3, 4, 4), (2, 0, 4, 4), (0, 4, 4)])
def test_nothing_to_do(backend, shape):
    launches = []
    with observe(launches.append):
        assert ops.avg_pool2d(backend.xp.ones(shape, np.float32), 2, 2, 0).shape == (*shape[:-2], 2, 2)
    assert not launches


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ((ONES.astype(np.int32), 2, 2, 0), TypeError, "x must be float32"),
        ((ONES[0, 0], 2, 2, 0), ValueError, r"\(N, C, H, W\) or \(C, H, W\)"),
        ((ONES[..., :0], 2, 2, 1), ValueError, "a width of at least 1"),
        ((ONES, 2.0, 2, 0), TypeError, "kernel must be an integer or a pair"),
        ((ONES, 2, True, 0), TypeError, "stride must be an integer or a pair"),
        ((ONES, 2, 2, (0, 0, 0)), ValueError, "padding must be an integer or a pair"),
        ((ONES, 0, 2, 0), ValueError, "must be positive"),
        ((ONES, 2, (1, 0), 0), ValueError, "must be positive"),
        ((ONES, 3, 1, 2), ValueError, "from 0 to half of the kernel"),
        ((ONES, 3, 1, -1), ValueError, "from 0 to half of the kernel"),
        ((ONES, 6, 1, 0), ValueError, "does not fit"),
        ((ONES, 2, 2**31, 0), ValueError, r"past 2\*\*31"),
        ((np.zeros((1, 2, 3), "f4, u1")["f0"], 1, 1, 0), ValueError, "split its 4-byte items"),
    ],
)
def test_bad_arguments(arguments, error, message):
    with pytest.raises(error, match=message):
        ops.max_pool2d(*arguments)


def problem_of(x, *window):
    return describe("Average", x.dtype, x.shape, x.strides, True, *window, False, True)


@pytest.mark.parametrize(
    ("planner", "window"), [(choice.direct, (3, 2, 1)), (choice.lanes_per_window, (9, 4, 2))]
)
def test_the_index_widens_past_2_to_the_31(backend, monkeypatch, planner, window):
    x, h100 = normal((2, 3, 20, 21)), device("h100")
    problem = problem_of(x, *window)
    assert "unsigned long long" in planner(problem._replace(images=2**30), h100).kernel.name
    monkeypatch.setattr(choice, "index_type", lambda largest: WIDE)
    want = reference.avg_pool2d(x.astype(np.float64), *window)
    out = backend.xp.empty(want.shape, x.dtype)
    planner(problem, h100)(backend.array(x), out)
    assert_close(out, want, Tolerance(reduction=81))


@pytest.mark.parametrize("window", [(2, 2, 0), (3, 1, 1), (3, 2, 1), (7, 1, 3), (7, 5, 0)])
def test_a_tile_fits_the_shared_memory_of_every_gpu(window):
    h100 = replace(device("h100"), l2_bytes=0)
    for height, width in itertools.product([7, 8, 50, 4000], range(7, 7000, 37)):
        x = np.lib.stride_tricks.as_strided(ONES, (500, height, width), (4 * height * width, 4 * width, 4))
        assert choice.choose(problem_of(x, *window), h100).shared_mem <= 48 * 1024


@pytest.mark.huge
@pytest.mark.parametrize(
    ("shape", "axes", "kernel"),
    [
        ((2**21 + 1, 1, 32, 32), (0, 1, 2, 3), 2),
        ((1, 1, 2**21 + 2, 1024), (0, 1, 2, 3), 2),
        ((2**18 + 1, 32, 32, 8), (0, 3, 1, 2), 2),
        ((2**21 + 1, 1, 32, 32), (0, 1, 2, 3), 16),
    ],
    ids=["many planes", "one plane", "channels-last", "large windows"],
)
def test_inputs_past_2_to_the_31(cupy, shape, axes, kernel):
    x = cupy.zeros(shape, np.float16).transpose(axes)
    x[-1, -1, -1, -1] = 7
    out = ops.max_pool2d(x, kernel, kernel, 0)
    assert out[-1, -1, -1, -1] == 7
    out[-1, -1, -1, -1] = 0
    assert not out.any()


@pytest.mark.torch_cpu
@pytest.mark.parametrize("size", [1, 2, 5, 6, 23])
def test_the_reference_agrees_with_pytorch(size):
    import torch
    from torch.nn import functional

    x = normal((2, size, size))
    for *window, ceil_mode in modes(size):
        for values in (x.astype(np.float64), spoiled(x.astype(np.float64))):
            tensor = torch.from_numpy(values)
            want = functional.max_pool2d(tensor, *window, ceil_mode=ceil_mode)
            np.testing.assert_array_equal(reference.max_pool2d(values, *window, ceil_mode), want.numpy())
            for counted in (True, False):
                want = functional.avg_pool2d(tensor, *window, ceil_mode, counted)
                with np.errstate(invalid="ignore"):
                    got = reference.avg_pool2d(values, *window, ceil_mode, counted)
                np.testing.assert_allclose(got, want.numpy(), atol=1e-12)
