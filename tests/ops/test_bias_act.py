import numpy as np
import pytest

from opperf import emulator, ops
from opperf.kernel import observe
from opperf.measure import Data, peers
from opperf.measure.check import assert_close
from opperf.ops import _bias_act, reference
from opperf.ops._bias_act import bias_act_into

ACTIVATIONS = list(reference.ACTIVATIONS)
SPECIAL = [np.nan, np.inf, -np.inf, 0.0, 1e30, -1e30, 100.0, -100.0]


@pytest.fixture
def not_small(monkeypatch):
    """Plans as for an array that fills the GPU."""
    monkeypatch.setattr(_bias_act.choice, "is_small", lambda size, device: False)
    monkeypatch.setattr(_bias_act, "choose", _bias_act.choose.__wrapped__)
    monkeypatch.setattr(_bias_act, "_plan", _bias_act._plan.__wrapped__)


@pytest.fixture
def tiled(not_small, monkeypatch):
    """Gives every array to the kernel for large, unaligned ones."""
    choose = _bias_act.choose
    monkeypatch.setattr(_bias_act, "choose", lambda *call: choose(*call[:-1], aligned=False))


def normal(*shape, dtype="float16"):
    return Data(seed=sum(shape)).normal(shape, dtype)


def run(backend, x, bias, activation):
    got = ops.bias_act(backend.array(x), backend.array(bias), activation)
    assert got.dtype == x.dtype
    return backend.numpy(got), reference.bias_act(x.astype(np.float64), bias.astype(np.float64), activation)


@pytest.mark.parametrize(
    ("small", "width", "x_start", "bias_start", "kernel"),
    [
        (True, 44, 0, 0, "vectors<__half, Silu, 4>"),
        (True, 42, 0, 0, "vectors<__half, Silu, 1>"),
        (True, 40, 1, 0, "vectors<__half, Silu, 1>"),
        (True, 40, 0, 1, "vectors<__half, Silu, 1>"),
        (False, 40, 0, 0, "vectors<__half, Silu, 8>"),
        (False, 44, 0, 0, "flat"),
        (False, 40, 4, 0, "flat"),
        (False, 40, 0, 4, "flat"),
    ],
)
def test_each_path(backend, request, small, width, x_start, bias_start, kernel):
    if not small:
        request.getfixturevalue("not_small")
    x, bias = (
        normal(x_start + 59 * width)[x_start:].reshape(59, width),
        normal(bias_start + width)[bias_start:],
    )
    launches = []
    with observe(launches.append):
        assert_close(*run(backend, x, bias, "silu"))
    assert launches[0].kernel.name.startswith(f"bias_act_{kernel}")


@pytest.mark.parametrize(
    ("dtype", "activation"),
    [("float32", "gelu"), ("float16", "relu"), ("float16", "silu"), ("bfloat16", "gelu_tanh")],
)
def test_unaligned_rows(backend, tiled, dtype, activation):
    assert_close(*run(backend, normal(2, 3420, dtype=dtype), normal(3420, dtype=dtype), activation))


@pytest.mark.parametrize(
    "shape", [(1,), (5000,), (700, 1), (700, 3), (90, 7), (90, 8), (2, 3, 1031)], ids=str
)
@pytest.mark.parametrize("small", [False, True])
def test_widths(backend, shape, small, request):
    if not small:
        request.getfixturevalue("tiled")
    assert_close(*run(backend, normal(*shape), normal(shape[-1]), "silu"))


@pytest.mark.parametrize(
    ("x", "bias"),
    [
        (normal(1 + 9 * 40)[1:].reshape(9, 40), normal(43)[3:]),
        (normal(40, 9).T, normal(80)[::2]),
        (normal(9, 41)[::-1, :40], normal(40)[::-1]),
        (np.broadcast_to(normal(40), (9, 40)), np.broadcast_to(normal(1), (40,))),
    ],
    ids=["offset", "transposed", "reversed", "broadcast"],
)
@pytest.mark.parametrize("planned", ["not_small", "tiled"])
def test_views_are_read_and_left_unchanged(backend, request, planned, x, bias):
    request.getfixturevalue(planned)
    before = x.copy()
    assert_close(*run(backend, x, bias, "silu"))
    np.testing.assert_array_equal(x, before)


def test_in_place_on_an_unaligned_array(backend, tiled):
    host, bias = normal(3 + 90 * 7)[3:].reshape(90, 7), normal(7)
    want, x = np.maximum(host + bias, 0), backend.array(host)
    bias_act_into(x, backend.array(bias), "relu", x)
    np.testing.assert_array_equal(backend.numpy(x), want)


@pytest.mark.parametrize(("activation", "want"), [("gelu", -0.009361), ("gelu_tanh", -0.008888)])
def test_the_two_gelus_differ(backend, activation, want):
    got, _ = run(backend, np.zeros((2, 1), np.float32), np.full(1, -2.7, np.float32), activation)
    np.testing.assert_allclose(got, want, atol=1e-6)


@pytest.mark.parametrize(("activation", "lowest"), [("silu", -80), ("gelu", -12.5), ("gelu_tanh", -9.5)])
def test_the_negative_tail_keeps_its_relative_accuracy(backend, activation, lowest):
    x = np.linspace(lowest, 10, 4001, dtype=np.float32)
    got, want = run(backend, x, np.zeros_like(x), activation)
    # Rounding an exponent of size e to float32 moves the result by about e steps.
    exponent = np.abs(np.log(np.abs(want / np.where(x, x, 1)).clip(1e-300)))
    assert (np.abs(got - want) <= np.abs(want) * 2.0**-23 * (8 + 3 * exponent)).all()


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_non_finite_and_huge_values(backend, activation):
    x = np.array(SPECIAL, np.float32)
    got, want = run(backend, x, np.zeros_like(x), activation)
    np.testing.assert_allclose(got, want, rtol=1e-6, atol=1e-37)


@pytest.mark.needs("gpu", "torch")
@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_special_values_agree_with_pytorch(cupy, activation):
    from opperf_lessons.scoreboard.bias_act import in_torch

    x, bias = cupy.array(SPECIAL, np.float32), cupy.zeros(len(SPECIAL), np.float32)
    want = in_torch(peers.to_torch(x), peers.to_torch(bias), activation).cpu().numpy()
    np.testing.assert_allclose(ops.bias_act(x, bias, activation).get(), want, rtol=1e-6, atol=1e-37)


@pytest.mark.parametrize("shape", [(0, 8), (4, 0)])
def test_nothing_to_do_launches_nothing(backend, shape):
    launches = []
    with observe(launches.append):
        got, _ = run(backend, normal(*shape), normal(shape[-1]), "relu")
    assert (got.shape, launches) == (shape, [])


@pytest.mark.needs("g++")
def test_an_odd_width_keeps_x_and_out_wide():
    with emulator.trace() as launches:
        ops.bias_act(normal(8, 1031), normal(1031), "silu")
    requests = launches[0].select(array="x") + launches[0].select(array="out")
    assert {access.size for request in requests for access in request.accesses} == {16}


@pytest.mark.parametrize(
    ("arguments", "error", "words"),
    [
        ((normal(2, 3), normal(3), "tanh"), ValueError, "'gelu_tanh', not 'tanh'"),
        ((normal(2, 3), normal(3), ["relu"]), ValueError, "activation must be"),
        ((normal(2, 3), normal(2), "relu"), ValueError, r"bias must have shape \(3,\)"),
        ((normal(2, 3), normal(1, 3), "relu"), ValueError, "bias must have shape"),
        ((normal(), normal(), "relu"), ValueError, "at least one axis"),
        ((normal(2, 3), normal(3, dtype="float32"), "relu"), TypeError, "bias is float32"),
        ((normal(2, 3), None, "relu"), TypeError, "bias must be a CuPy or NumPy array"),
    ],
)
def test_bad_arguments(arguments, error, words):
    with pytest.raises(error, match=words):
        ops.bias_act(*arguments)


@pytest.mark.huge
def test_past_2_to_the_31_elements(cupy):
    bias = cupy.arange(1031).astype(np.float16)
    got = ops.bias_act(cupy.zeros((2**21, 1031), np.float16), bias, "relu")
    for row in (0, 2**20, 2**31 // 1031, -1):
        assert (got[row] == bias).all()
