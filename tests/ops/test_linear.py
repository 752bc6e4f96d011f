"""ops.linear: against a model of cuBLASLt everywhere, and against the library where there is a GPU."""

import gc
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest

from opperf import launch, ops
from opperf.arrays import ALIGNMENT, FLOATS, address, bfloat16, empty
from opperf.errors import UserError
from opperf.kernel import observe
from opperf.measure import Data, Tolerance, needs
from opperf.measure.check import assert_close
from opperf.ops import _linear, reference
from opperf.ops._common.sizes import PACK_BYTES
from opperf.ops._linear import ACTIVATIONS, algorithms, choice, cublaslt, own
from opperf_lessons.gemm_epilogues import tile_rule
from ops.cublaslt_model import CublasLtModel
from ops.draws import Source
from ops.draws.linear import draw

HALF = np.dtype(np.float16)


def describe(array):
    return array.dtype, array.shape, array.strides, address(array) % PACK_BYTES, 0


def result_and_workspace(shape, dtype, start):
    out = empty(np.empty(0, dtype), shape)
    assert 0 <= start - out.nbytes < ALIGNMENT
    return out, address(out) + start


def forget_plans():
    _linear._plan.cache_clear()
    cublaslt._handle.cache_clear()


@pytest.fixture
def library_only(monkeypatch):
    """Gives the library even those layers for which there is a kernel of our own."""
    monkeypatch.setattr(own, "choose", lambda *layer: None)
    _linear._plan.cache_clear()
    yield
    _linear._plan.cache_clear()


@pytest.fixture
def model(stand_in, library_only):
    return stand_in


@pytest.fixture
def stand_in(monkeypatch):
    """Puts a model in the library's place, and NumPy arrays in CuPy's."""
    model = CublasLtModel()
    forget_plans()
    monkeypatch.setattr(cublaslt, "library", lambda: model)
    monkeypatch.setattr(cublaslt, "pointer", address)
    monkeypatch.setattr(cublaslt, "scratch_bytes", lambda size: SimpleNamespace(ptr=ALIGNMENT))
    monkeypatch.setattr(_linear, "describe", describe)
    monkeypatch.setattr(_linear, "current_place", lambda: (0, 0))
    monkeypatch.setattr(_linear, "result_and_workspace", result_and_workspace)
    yield model
    forget_plans()


@pytest.fixture
def as_chosen(backend, request):
    """Takes and returns NumPy arrays."""
    if not backend.on_gpu:
        request.getfixturevalue("stand_in")
        return ops.linear
    if lacks := needs.missing(["nvmath"]):
        pytest.skip(lacks[0])
    return lambda *args: ops.linear(*map(backend.array, args)).get()


@pytest.fixture
def linear(as_chosen, library_only):
    return as_chosen


def layer(m, n, k, dtype=HALF, data=None):
    data = data or Data()
    return data.normal((m, k), dtype), data.array(data.normal((n, k)) / k**0.5, dtype), data.normal(n, dtype)


def check(linear, x, weight, bias, activation=None):
    got = linear(x, weight, bias, activation)
    wide = [a if a is None else a.astype(np.float64) for a in (x, weight, bias)]
    roundings = 2 if activation in ("silu", "gelu") else 1
    assert got.dtype == x.dtype and got.flags.c_contiguous
    assert_close(got, reference.linear(*wide, activation), Tolerance(x.shape[-1], roundings, magnitude=1))


def shifted(array):
    moved = empty(array, (array.size + 1,))[1:].reshape(array.shape)
    moved[...] = array
    return moved


VIEWS = {
    "transposed": np.asfortranarray,
    "shifted": shifted,
    "padded": lambda a: np.concatenate([a, a[..., :3]], axis=-1)[..., :-3],
    "stepped": lambda a: np.repeat(a, 2, axis=-1)[..., ::2],
    "reversed": lambda a: a[::-1],
    "broadcast": lambda a: np.broadcast_to(a[:1], a.shape),
}


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("has_bias", [True, False])
def test_each_activation(linear, activation, has_bias):
    x, weight, bias = layer(24, 40, 16)
    check(linear, x, weight, bias if has_bias else None, activation)


@pytest.mark.parametrize("shape", [(1, 1, 1), (1, 5, 7), (5, 1, 3), (7, 9, 1), (33, 37, 19), (3, 8, 20001)])
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_odd_sizes(linear, shape, dtype):
    check(linear, *layer(*shape, dtype), "relu")


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("operand", range(3), ids=["x", "weight", "bias"])
def test_views(linear, view, operand):
    operands = list(layer(24, 40, 16))
    operands[operand] = VIEWS[view](operands[operand])
    check(linear, *operands)


def test_leading_axes(linear):
    x, weight, bias = layer(24, 40, 16)
    for view in (
        x[0],
        x[0, None, ::-1],
        x.T[:, 0][None, :],
        x.reshape(2, 3, 4, 16),
        x.reshape(4, 6, 16)[:, :5],
    ):
        check(linear, view, weight, bias, "gelu")


@pytest.mark.parametrize("activation", [None, "gelu"])
@pytest.mark.parametrize("shape", [(9, 13, 16), (9, 16, 13), (9, 13, 11)])
def test_padded_route(linear, monkeypatch, shape, activation):
    monkeypatch.setattr(choice, "worth_aligning", lambda *sizes: True)
    _linear._plan.cache_clear()
    x, weight, bias = layer(*shape)
    x[0, 0] = np.inf
    check(linear, shifted(x), weight, bias, activation)
    _linear._plan.cache_clear()


def test_nothing_to_sum_or_to_write(linear):
    x, weight, bias = layer(4, 8, 8)
    assert linear(x[:0], weight, bias).shape == (0, 8)
    assert linear(x, weight[:0], bias[:0]).shape == (4, 0)
    check(linear, x[:, :0], weight[:, :0], bias, "relu")


@pytest.mark.parametrize(("activation", "want"), [("gelu", -0.009361), ("gelu_tanh", -0.008888)])
@pytest.mark.parametrize("shape", [(1, 1, 1), (33, 37, 19), (64, 64, 64)])
@pytest.mark.parametrize(("dtype", "within"), [(np.float32, 1e-6), (np.float16, 6e-5), (bfloat16, 2e-4)])
def test_two_gelus(linear, activation, want, shape, dtype, within):
    m, n, k = shape
    got = linear(np.zeros((m, k), dtype), np.zeros((n, k), dtype), np.full(n, -2.7, dtype), activation)
    assert abs(got.astype(np.float64) - want).max() < within  # the two are 4.7e-4 apart


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("shape", [(1, 8, 8), (33, 37, 19), (64, 64, 64)])
def test_non_finite_values(linear, activation, shape):
    x, weight, bias = layer(*shape)
    bias[:3] = np.nan, np.inf, -np.inf
    check(linear, x, weight, bias, activation)


@pytest.mark.parametrize("activation", [None, "relu", "gelu_tanh"])
@pytest.mark.parametrize("shape", [(1, 5, 7), (33, 37, 19), (3, 5, 8191), (64, 64, 64), (8, 8, 8192)])
def test_the_product_is_not_rounded_before_the_bias(linear, activation, shape):
    m, n, k = shape
    x, weight = np.zeros((m, k), HALF), np.zeros((n, k), HALF)
    x[:, :2] = weight[:, :2] = 1, 2**-6  # each sum is 1 + 2**-12, which float16 would round to 1
    got = linear(x, weight, np.full(n, -1, HALF), activation)
    assert np.allclose(got, 2**-13 if activation == "gelu_tanh" else 2**-12, rtol=0.01)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("shape", [(33, 37, 19), (64, 64, 64), (3, 5, 8191)])
def test_relu_keeps_nan_without_a_bias(linear, dtype, shape):
    x, weight, _ = layer(*shape, dtype)
    x[1, 2] = np.nan
    check(linear, x, weight, None, "relu")


def test_float32_is_not_rounded_to_tf32(linear):
    x = np.full((256, 256), 1 + 2**-15, np.float32)  # TF32 keeps 10 bits, and would read this as 1
    assert (linear(x, np.eye(256, dtype=np.float32), None) == x).all()


def own_kernels(linear, *operands):
    """Check a layer. Returns the kernels of own.cu that ran."""
    launches = []
    with observe(launches.append):
        check(linear, *operands)
    return [launch.kernel.name for launch in launches if launch.kernel.name.startswith("linear_")]


OWN = [
    ((37, 40, 16), HALF, None, "short_k<__half, Identity, 1, 8>"),
    ((1, 34, 72), bfloat16, "gelu", "short_k<__nv_bfloat16, Gelu, 3, 2>"),
    ((70, 33, 128), HALF, "relu", "short_k<__half, Relu, 4, 1>"),
    ((1601, 8, 8), HALF, None, "short_k<__half, Identity, 1, 8>"),  # in the emulator, several steps a warp
    ((1, 1, 4), np.float32, "relu", "dots<float, Relu>"),
    ((7, 13, 2052), np.float32, "relu", "dots<float, Relu>"),
    ((5, 9, 136), HALF, "gelu_tanh", "dots<__half, GeluTanh>"),
]


@pytest.mark.parametrize(("shape", "dtype", "activation", "kernel"), OWN, ids=str)
def test_each_kernel_of_our_own(as_chosen, shape, dtype, activation, kernel):
    if "short_k" in kernel and launch.device().compute_capability < (8, 0):
        pytest.skip("needs compute capability 8.0")
    x, weight, bias = layer(*shape, dtype)
    assert own_kernels(as_chosen, x, weight, bias, activation) == [f"linear_{kernel}"]
    check(as_chosen, x[None], weight, None, activation)
    x[-1, -1], weight[-1, 0], bias[0] = np.inf, np.nan, -np.inf
    check(as_chosen, x, weight, bias, activation)


@pytest.mark.parametrize("k", [16, 136])
def test_our_own_kernels_round_only_after_the_bias(as_chosen, k):
    x = np.zeros((8, k), HALF)
    x[:, :2] = 1, 2**-6  # each sum is 1 + 2**-12, which float16 would round to 1
    assert (as_chosen(x, x, np.full(8, -1, HALF)) == 2**-12).all()


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("operand", range(3), ids=["x", "weight", "bias"])
def test_our_own_kernels_take_only_dense_and_aligned_operands(as_chosen, view, operand):
    operands = list(layer(24, 40, 16))
    operands[operand] = changed = VIEWS[view](operands[operand])
    is_plain = changed.flags.c_contiguous and address(changed) % PACK_BYTES == 0
    assert bool(own_kernels(as_chosen, *operands)) == is_plain


def test_a_narrow_layer_with_a_k_of_64_is_ours_at_any_size(as_chosen, large):
    if launch.device().compute_capability < (8, 0):
        pytest.skip("needs compute capability 8.0")
    assert own_kernels(as_chosen, *layer(24, 40, 64)) == ["linear_short_k<__half, Identity, 2, 8>"]


def test_a_large_layer_goes_to_the_library_unless_it_is_thin_or_short(as_chosen, large):
    assert not own_kernels(as_chosen, *layer(24, 264, 64))
    assert not own_kernels(as_chosen, *layer(24, 8, 256))
    assert own_kernels(as_chosen, *layer(24, 4, 256)) == ["linear_dots<__half, Identity>"]


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize(
    ("shape", "kernels"), [((70, 41, 36), 1), ((70, 40, 2052), 2), ((3, 18, 2052), 2)], ids=str
)
def test_a_float32_layer_ends_in_the_epilogue_of_our_matmul(as_chosen, large, shape, kernels, activation):
    (x, weight, bias), launches = layer(*shape, np.float32), []
    x[-1, -1], bias[0] = np.nan, -np.inf
    with observe(launches.append):
        check(as_chosen, x, weight, bias, activation)
    names = [launch.kernel.name.partition("<")[0] for launch in launches]
    assert names == ["matmul_register_tiles", "matmul_add_partials"][:kernels]
    check(as_chosen, x[None], weight, None, activation)


def test_random_layers_against_the_model(model):
    for seed in range(40):
        call = draw(Source.seeded(seed, large=False))
        if call.args[0].dtype == HALF:  # one dtype keeps the emulator's compilations few
            assert_close(ops.linear(*call.args), call.want, call.tolerance)
    assert model.searches > 5


def route_of(x, weight, bias, activation=None):
    return choice.routes(*(choice.View(*describe(a)) for a in (x, weight, bias)), activation)[0]


def test_blas_layouts_are_read_in_place():
    x, weight, bias = layer(24, 40, 16)
    for name, view in VIEWS.items():
        found = route_of(view(x), view(weight), bias)
        assert found.pack_x == found.pack_weight == (name in ("stepped", "reversed", "broadcast")), name


def test_only_large_unaligned_products_are_padded():
    def padded(m, n, k, dtype=HALF):
        found = route_of(
            empty(np.empty(0, dtype), (m, k)), empty(np.empty(0, dtype), (n, k)), np.empty(n, dtype)
        )
        return found.product.n, found.product.k, found.pack_x, found.pack_weight

    assert padded(2048, 1033, 1031) == (1040, 1032, True, True)
    assert padded(2048, 1033, 1024) == (1040, 1024, False, True)
    assert padded(8192, 1024, 27) == (1024, 32, True, True)
    assert padded(8192, 1033, 27) == (1033, 27, False, False)
    assert padded(2049, 1024, 1024) == (1024, 1024, False, False)
    assert padded(4096, 21, 4096) == (24, 4096, False, True)
    assert padded(4096, 21, 4099) == (21, 4099, False, False)
    assert padded(33, 37, 19) == (37, 19, False, False)
    assert padded(2048, 1033, 1031, np.float32) == (1033, 1031, False, False)


@pytest.mark.parametrize(
    ("gpu", "version", "accepts", "changed"),
    [
        ("h100", 130100, True, True),
        ("h100", 130100, False, False),
        ("h100", 130200, True, False),
        ("a100", 130100, True, False),
    ],
)
def test_the_small_tile_is_used_only_where_it_was_timed(model, monkeypatch, gpu, version, accepts, changed):
    profile = launch.device(gpu)
    monkeypatch.setattr(launch, "device", lambda: profile)
    monkeypatch.setattr(algorithms, "wants_small_tile", lambda product: True)
    model.version, model.accepts_changes = version, accepts
    check(ops.linear, *layer(8, 8, 8))
    assert bool(model.last_tile) == changed


def test_the_small_tile_is_for_short_sums_and_large_results():
    def wanted(m, n, k):
        return algorithms.wants_small_tile(choice.Product(HALF, m, n, k, None, None, "BIAS", HALF))

    # The rule that the chapter holds against the record is the operator's.
    sizes = [[case.params[name] for name in "mnk"] for case in tile_rule.drawn_layers(seed=1, count=2000)]
    assert [wanted(*size) for size in sizes] == [tile_rule.RULE.takes(*size) for size in sizes]
    assert wanted(30000, 2000, 96) and not wanted(30000, 2000, 4096)


@pytest.mark.needs("nvmath")
@pytest.mark.parametrize("activation", [None, "relu", "gelu_tanh"])
@pytest.mark.parametrize("transposed", [False, True])
def test_the_small_tile_is_right_at_ragged_edges(cupy, library_only, activation, transposed):
    x, weight, bias = layer(4104, 4120, 72, data=Data(cupy))
    bias[:3] = cupy.array([np.nan, np.inf, -np.inf], HALF)
    if transposed:
        x, weight = cupy.asfortranarray(x), cupy.asfortranarray(weight)
    check(ops.linear, x, weight, bias, activation)


def test_a_plan_is_made_once_and_keeps_no_operand(model):
    operands = layer(8, 8, 8)
    check(ops.linear, *operands)
    check(ops.linear, *layer(8, 8, 8, data=Data(seed=1)))
    assert model.searches == 1
    watched = [weakref.ref(array) for array in operands]
    del operands
    assert [ref() for ref in watched] == [None] * 3


def test_evicted_plans_free_their_descriptors(model):
    x, weight, bias = layer(600, 1, 1)
    for m in range(1, 600):
        ops.linear(x[:m], weight, bias)
    assert len(model.alive) == 4 * _linear._plan.cache_info().maxsize < 4 * model.searches
    _linear._plan.cache_clear()
    assert not model.alive


def test_a_product_without_a_kernel_is_named(model):
    model.candidates = 0
    with pytest.raises(
        ValueError, match="no kernel on this GPU for a float16 product with m = 2, n = 3, k = 4"
    ):
        ops.linear(*layer(2, 3, 4))
    gc.collect()
    assert not model.alive


def test_threads_that_share_a_plan_keep_their_own_bias(linear):
    def work(value):
        zeros, bias = empty(np.empty((8, 8), HALF)), empty(np.empty(8, HALF))
        zeros[...], bias[...] = 0, value
        return all((linear(zeros, zeros, bias) == value).all() for _ in range(100))

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(2) as pool:
            assert all(pool.map(work, (1, 2)))
    finally:
        sys.setswitchinterval(interval)


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"x": [[1.0]]}, TypeError, "x must be a CuPy or NumPy array"),
        ({"x": np.zeros((2, 4), np.float64)}, TypeError, "x must be float32"),
        ({"bias": np.zeros(3, np.float32)}, TypeError, "bias is float32, but x is float16"),
        ({"x": np.zeros((2, 5), HALF)}, ValueError, r"x must have shape \(\.\.\., 4\)"),
        ({"x": np.zeros((), HALF)}, ValueError, "x must have shape"),
        ({"weight": np.zeros(4, HALF)}, ValueError, r"weight must have shape \(n, k\)"),
        ({"bias": np.zeros(4, HALF)}, ValueError, r"bias must have shape \(3,\)"),
        ({"activation": "tanh"}, ValueError, "activation must be one of None, 'relu'"),
    ],
)
def test_bad_arguments(model, change, error, message):
    with pytest.raises(error, match=message):
        ops.linear(**dict(zip(("x", "weight", "bias"), layer(2, 3, 4), strict=True)) | change)


@pytest.mark.parametrize("dtype", FLOATS)
def test_numpy_arrays_are_refused(dtype):
    with pytest.raises(TypeError, match="pass CuPy arrays"):
        ops.linear(*layer(2, 3, 4, dtype))


def test_arrays_on_another_gpu_are_refused(model, monkeypatch):
    monkeypatch.setattr(_linear, "current_place", lambda: (1, 0))
    with pytest.raises(ValueError, match="x is on GPU 0, but the current GPU is 1"):
        ops.linear(*layer(2, 3, 4))


def test_a_missing_nvmath_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "nvmath.bindings", None)
    with pytest.raises(UserError, match="`nvmath` extra"):
        cublaslt.library.__wrapped__()


@pytest.mark.needs("nvmath")
@pytest.mark.parametrize(
    "shape",
    [(16, 16, 32768), (1025, 1033, 1031), (15, 15, 32767)],
    ids=["workspace", "padded", "float32 sums"],
)
def test_a_graph_owns_its_temporaries(cupy, library_only, shape):
    operands = layer(*shape, data=Data(cupy))
    want = ops.linear(*operands).get()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        stream.begin_capture()
        out = ops.linear(*operands)
        graph = stream.end_capture()
        neighbours = [cupy.ones(size, np.uint8) for size in (2**10, 2**14, 2**18, 2**21) for _ in range(4)]
        graph.launch()
        assert (out.get() == want).all()
        assert all(neighbour.all() for neighbour in neighbours)


@pytest.mark.huge
@pytest.mark.needs("nvmath")
@pytest.mark.parametrize(
    ("m", "n", "k", "in_library"),
    [
        (2**21 + 1, 1024, 8, True),
        (2**23 + 1, 3, 3, True),
        (3, 2**23 + 1, 3, True),
        (2**21 + 1, 1024, 8, False),
        (2**21 + 1, 3, 1024, False),
    ],
)
def test_offsets_and_grids_past_their_limits(cupy, request, m, n, k, in_library):
    if in_library:
        request.getfixturevalue("library_only")
    out = ops.linear(cupy.ones((m, k), HALF), cupy.ones((n, k), HALF), cupy.ones(n, HALF), "relu")
    assert (out[0] == k + 1).all() and (out[-1] == k + 1).all()
