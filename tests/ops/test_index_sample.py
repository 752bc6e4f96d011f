import numpy as np
import pytest

from opperf import emulator, launch, ops
from opperf.arrays import bfloat16, empty
from opperf.kernel import observe
from opperf.kernel.divmod import WIDE
from opperf.launch import device_of
from opperf.ops import _index_sample
from opperf.ops._index_sample import choice, describe
from support.altered import altered

X = np.array([[10, 11, 12], [20, 21, 22]], np.float32)


@pytest.fixture
def short_rows_too(monkeypatch):
    """Stages rows of any length, so that few bytes test blocks of many rows."""
    monkeypatch.setattr(choice, "LEAST_STAGED_BYTES", 0)
    monkeypatch.setattr(_index_sample, "_prepare", _index_sample._prepare.__wrapped__)


def sample(backend, x, index, **options):
    return backend.numpy(ops.index_sample(backend.array(x), backend.array(index), **options))


def random_call(rows, width, picks, dtype=np.float32, index_dtype=np.int64, offset=0):
    rng = np.random.default_rng(rows)
    x = empty(X, (rows * width + offset,), dtype)[offset:].reshape(rows, width)
    x[...] = rng.standard_normal((rows, width))
    return x, rng.integers(-width, width, (rows, picks)).astype(index_dtype)


def kernel_for(backend, x, index):
    """The name of the kernel that runs, once its result has been checked."""
    launches = []
    with observe(launches.append):
        got = sample(backend, x, index)
    assert got.dtype == x.dtype
    assert got.tobytes() == np.take_along_axis(x, index, 1).tobytes()
    return launches[0].kernel.name.partition("<")[0]


def enough_rows(backend, picks):
    """So many that the call is not one of the small ones."""
    limits = device_of(backend.array(X))
    return max(limits.sm_count, choice.LOADS * limits.sm_count * limits.max_threads_per_sm // picks) + 3


@pytest.mark.parametrize(
    ("width", "picks", "dtype", "index_dtype", "offset", "kernel"),
    [
        (128, 96, np.float32, np.int64, 0, "staged"),
        (3, 5, np.float32, np.int64, 1, "staged"),
        (45, 3001, np.float16, np.int32, 3, "staged"),
        (30011, 9001, bfloat16, np.int32, 7, "staged"),
        (300, 7, np.float32, np.int64, 0, "direct"),
        (60013, 20011, np.float32, np.int64, 0, "long"),
    ],
)
def test_each_kind_of_shape(backend, short_rows_too, width, picks, dtype, index_dtype, offset, kernel):
    x, index = random_call(enough_rows(backend, picks), width, picks, dtype, index_dtype, offset)
    assert kernel in kernel_for(backend, x, index)


@pytest.mark.parametrize(("width", "kernel"), [(511, "direct"), (512, "staged")])
def test_only_rows_of_two_kib_are_staged(backend, width, kernel):
    assert kernel in kernel_for(backend, *random_call(enough_rows(backend, 300), width, 300))


@pytest.mark.parametrize(
    ("width", "dtype", "index_dtype", "kernel"),
    [
        (4099, np.float32, np.int64, "long<unsigned int, long long, 4, 1>"),
        (20011, np.float16, np.int32, "long<unsigned short, int, 4, 2>"),
        (30011, np.float16, np.int32, "direct"),
    ],
    ids=["a block", "a cluster", "too long"],
)
def test_rows_that_outgrow_shared_memory(backend, width, dtype, index_dtype, kernel):
    if backend.on_gpu and not device_of(backend.array(X)).has_clusters:
        pytest.skip("needs a GPU with clusters")
    x, index = random_call(enough_rows(backend, 9001), width, 9001, dtype, index_dtype, offset=3)
    want, bad = np.take_along_axis(x, index, 1), np.iinfo(index_dtype)
    index[-1, -4:], want[-1, -4:] = (width, -width - 1, bad.min, bad.max), 0
    launches = []
    with altered(max_shared_per_block=2**14, has_clusters=True), observe(launches.append):
        assert sample(backend, x, index, check_bounds=False).tobytes() == want.tobytes()
        with pytest.raises(IndexError, match=rf", 8997\] is {width},"):
            sample(backend, x, index)
    assert kernel in launches[0].kernel.name


@pytest.mark.parametrize(("width", "loads"), [(65, 1), (64, 4)])
def test_sparse_picks_get_a_thread_each(backend, width, loads):
    launches = []
    with altered(sm_count=1), observe(launches.append):
        assert kernel_for(backend, *random_call(900, width, 8)) == "index_sample_direct"
    assert launches[0].kernel.name.endswith(f", {loads}>")


def test_a_block_for_a_long_row_fits_a_small_gpu():
    problem = describe(4, (9, 13000), (52000, 4), np.dtype(np.int64), (9, 4000), (32000, 8))
    chosen = choice.choose(problem, launch.device("jetson-nano"))
    assert "long" in chosen.kernel.name.partition("<")[0]
    launch.validate(chosen.grid, chosen.block, "jetson-nano", registers=64, shared_bytes=chosen.shared_mem)


def test_more_rows_than_grid_y_holds(backend):
    kernel_for(backend, *random_call(65536, 4, 1))


@pytest.mark.parametrize(
    "view", [np.asfortranarray, lambda a: a[::-1, ::-1], lambda a: a[:, 1::2], lambda a: a[:1]], ids="TRSB"
)
def test_views_of_either_argument(backend, short_rows_too, view):
    x, index = random_call(enough_rows(backend, 25), 40, 50)
    assert "direct" in kernel_for(backend, view(x), index % 20)
    assert "direct" in kernel_for(backend, x, view(index))


def test_negative_indices_count_from_the_end(backend):
    assert sample(backend, X, np.array([[0], [-1]])).tolist() == [[10], [22]]


@pytest.mark.parametrize("bad", [3, -4, 2**32, 2**63 - 1, -(2**63)])
def test_an_index_out_of_range(backend, bad):
    index = np.array([[bad], [0]])
    with pytest.raises(IndexError, match=rf"index\[0, 0\] is {bad}, out of range for rows of 3"):
        sample(backend, X, index)
    assert sample(backend, X, index, check_bounds=False).tolist() == [[0], [20]]


def test_an_index_out_of_range_in_a_staged_row(backend, short_rows_too):
    x, index = random_call(enough_rows(backend, 96), 128, 96)
    want = np.take_along_axis(x, index, 1)
    index[5, 70], want[5, 70] = 128, 0
    with pytest.raises(IndexError, match=r"index\[5, 70\] is 128"):
        sample(backend, x, index)
    np.testing.assert_array_equal(sample(backend, x, index, check_bounds=False), want)


def test_every_bit_pattern_is_kept(backend, short_rows_too):
    x = np.arange(2**16, dtype=np.uint16).view(np.float16).reshape(256, 256)
    kernel_for(backend, x, np.tile(np.arange(256, dtype=np.int32), (256, 1)))


@pytest.mark.parametrize(("x_shape", "shape"), [((0, 3), (0, 2)), ((2, 3), (2, 0)), ((2, 0), (2, 0))])
def test_nothing_to_do(backend, x_shape, shape):
    launches = []
    with observe(launches.append):
        assert sample(backend, np.ones(x_shape, np.float32), np.zeros(shape, np.int64)).shape == shape
    assert not launches


def test_rows_of_no_items_hold_no_index(backend):
    x, index = np.ones((2, 0), np.float32), np.zeros((2, 1), np.int64)
    assert sample(backend, x, index, check_bounds=False).tolist() == [[0], [0]]
    with pytest.raises(IndexError, match="rows of 0 items"):
        sample(backend, x, index)


@pytest.mark.parametrize(
    ("x", "index", "error", "message"),
    [
        (X.astype(np.float64), np.zeros((2, 1), int), TypeError, "x must be float32"),
        (X, np.zeros((2, 1), np.uint8), TypeError, "index must be int32 or int64"),
        (X, [[0], [0]], TypeError, "index must be a CuPy or NumPy array"),
        (X[0], np.zeros((2, 1), int), ValueError, "must both be 2-D"),
        (X, np.zeros((3, 1), int), ValueError, "x has 2 rows, but index has 3"),
        (np.zeros((2, 3), "f4, u1")["f0"], np.zeros((2, 1), int), ValueError, "split its 4-byte items"),
    ],
)
def test_bad_arguments(x, index, error, message):
    with pytest.raises(error, match=message):
        ops.index_sample(x, index)


@pytest.mark.needs("g++")
def test_warps_of_64(short_rows_too):
    x, index = random_call(401, 127, 96)
    with emulator.warp_size(64):
        np.testing.assert_array_equal(ops.index_sample(x, index), np.take_along_axis(x, index, 1))


def test_the_index_widens_past_2_to_the_31(backend, monkeypatch):
    x, index = random_call(9, 40, 50)
    problem = describe(x.itemsize, x.shape, x.strides, index.dtype, index.shape, index.strides)
    assert "unsigned long long" in choice.direct(problem._replace(rows=2**26), 256, 4).kernel.name
    monkeypatch.setattr(choice, "index_type", lambda largest: WIDE)
    out = backend.xp.empty(index.shape, x.dtype)
    choice.direct(problem, 256, 4)(backend.array(x), backend.array(index), out, None)
    np.testing.assert_array_equal(backend.numpy(out), np.take_along_axis(x, index, 1))


@pytest.mark.huge
@pytest.mark.parametrize("picks", [1, 256], ids=["direct", "staged"])
def test_x_past_2_to_the_31(cupy, picks):
    x = cupy.zeros((2**21 + 1, 1024), np.float16)
    x[-1, -1] = 7
    out = ops.index_sample(x, cupy.full((len(x), picks), -1, np.int32))
    assert (out[-1] == 7).all() and not out[:-1].any()


@pytest.mark.huge
def test_outputs_past_2_to_the_31(cupy):
    x = cupy.zeros((2**21 + 1, 2), np.float16)
    x[-1, 1] = 7
    out = ops.index_sample(x, cupy.ones((1, 1024), np.int32))
    assert (out[-1] == 7).all() and not out[:-1].any()
