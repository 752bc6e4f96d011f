"""ops.contiguous and ops.strided_copy. Results are compared as bytes, so every bit pattern must survive."""

import math

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided, sliding_window_view

from opperf import emulator, ops
from opperf.arrays import address, bfloat16, empty
from opperf.kernel import observe
from opperf.ops import _copy
from opperf.ops._copy import choice, words
from support.altered import altered


def noise(shape, dtype="float32"):
    """An aligned array of random bits."""
    x = empty(np.empty(0), shape, dtype)
    raw = x.reshape(-1).view(np.uint8)
    raw[:] = np.random.default_rng(0).integers(0, 256, raw.size)
    return x


def kernels_of(call):
    names = []
    with observe(lambda launch: names.append(launch.kernel.name)):
        result = call()
    return result, names


def assert_copied(backend, view):
    x = backend.array(view)
    got, names = kernels_of(lambda: ops.contiguous(x))
    assert got.flags.c_contiguous and got.shape == view.shape and got.dtype == view.dtype
    assert backend.numpy(got).tobytes() == view.tobytes()
    return names


PATHS = [
    ("gather<uint4", lambda: noise((2, 37, 3, 24), bfloat16).transpose(0, 2, 1, 3)),
    ("gather<unsigned int", lambda: noise((70, 61))[:, 1:]),
    ("gather<unsigned char", lambda: noise((30, 41, 3), "uint8")[..., ::-1]),
    ("packed<unsigned char", lambda: noise((5, 90, 23), "uint8")[:, ::-2, ::-1]),
    ("packed<unsigned short", lambda: noise((611, 10), "float16")[:, 1:]),
    ("tiled<unsigned int, 4", lambda: noise((132, 160)).T),  # its rows are not whole sectors
    ("tiled<unsigned int, 4", lambda: noise((2, 3, 4, 7, 3, 8)).transpose(4, 1, 5, 0, 3, 2)),
    ("tiled<unsigned short, 8", lambda: noise((2, 64, 9, 8), "float16").transpose(0, 2, 3, 1)),
    ("tiled<unsigned char, 16", lambda: noise((144, 160), "uint8").T),
    ("tiled<unsigned short, 1", lambda: noise((131, 137), "float16").T),
    ("tiled<unsigned short, 1", lambda: noise((2, 71, 139), "float16")[::-1, ::-1, ::-2].transpose(0, 2, 1)),
    ("tiled<uint4, 1", lambda: noise((67, 71), "complex128").T),
    ("tiled<unsigned long long, 2", lambda: noise((34, 48, 2)).transpose(1, 0, 2)[:32]),
    (
        "narrow<unsigned char, 16, 4, true, false",
        lambda: noise((2, 80, 75, 3), "uint8").transpose(0, 3, 1, 2),
    ),
    ("narrow<unsigned char, 16, 4, true, false", lambda: noise((8192, 2), "uint8").T),
    ("narrow<unsigned short, 8, 4, false, false", lambda: noise((2, 49, 200), "float16").transpose(0, 2, 1)),
    ("narrow<unsigned int, 1, 16, true, false", lambda: noise((2, 1031, 6)).transpose(0, 2, 1)),
    ("narrow<unsigned char, 16, 4, false, true", lambda: noise((2, 5, 1031), "uint8").transpose(0, 2, 1)),
    (
        "narrow<unsigned char, 16, 4, true, true",
        lambda: noise((2, 5503, 3), "uint8")[:, 1:].transpose(0, 2, 1),
    ),
    ("shifted<unsigned char, 128, 128, 32, false", lambda: noise((11, 301, 331), "uint8").transpose(0, 2, 1)),
    (
        "shifted<unsigned short, 64, 64, 0, false",
        lambda: noise((12, 80, 1103), "float16")[::-1].transpose(0, 2, 1),
    ),
    ("shifted<unsigned int, 32, 64, 8, true", lambda: noise((7, 9, 11, 77, 20)).transpose(4, 3, 2, 1, 0)),
    ("gather<unsigned int", lambda: noise((3, 31, 33)).transpose(0, 2, 1)),
    ("triples<unsigned char", lambda: noise((2, 37, 70, 3), "uint8")[:, ::-1].transpose(0, 2, 1, 3)),
    ("stack<unsigned int, 4, 4, 32, 32", lambda: noise((2, 136, 140))[::-1].transpose(0, 2, 1)),
    ("stack<unsigned int, 1, 4, 32, 32", lambda: noise((2, 136, 169)).transpose(0, 2, 1)),
]


@pytest.mark.parametrize(("kernel", "view"), PATHS, ids=[kernel for kernel, _ in PATHS])
def test_each_kind_of_layout_reaches_its_kernel(backend, large, kernel, view):
    (name,) = assert_copied(backend, view())
    assert name.startswith(f"copy_{kernel}")


BRIEF = [
    ("words<uint4", lambda: noise((2, 37, 3, 24), bfloat16).transpose(0, 2, 1, 3)),
    ("words<unsigned int", lambda: noise((3, 31, 33))[::-1].transpose(0, 2, 1)),
    ("stack<unsigned int, 4, 4, 32, 32", lambda: noise((4, 68, 132))[::-1, ::-1].transpose(0, 2, 1)),
    ("stack<unsigned short, 1, 1, 32, 32", lambda: noise((261, 140), "float16")[:, 1:137].T),
    ("stack<unsigned char, 2, 1, 64, 16", lambda: noise((4, 9, 1030), "uint8").transpose(0, 2, 1)),
    ("stack<unsigned long long, 1, 2, 16, 64", lambda: noise((4, 1030, 9), "float64").transpose(0, 2, 1)),
]


@pytest.mark.parametrize(("kernel", "view"), BRIEF, ids=[kernel for kernel, _ in BRIEF])
def test_each_kind_of_small_layout_reaches_its_kernel(backend, kernel, view):
    (name,) = assert_copied(backend, view())
    assert name.startswith(f"copy_{kernel}")


@pytest.mark.parametrize(("l2_bytes", "tile"), [(2**20, "64, 32, 128>"), (2**18, "32, 64, 256>")])
def test_a_middling_transpose_of_halves_gives_each_thread_more(backend, l2_bytes, tile):
    with altered(l2_bytes=l2_bytes):
        (name,) = assert_copied(backend, noise((4, 68, 132), "float16").transpose(0, 2, 1))
    assert name.endswith(tile)


@pytest.mark.parametrize("start", [4, 1])
def test_a_small_transpose_writes_nothing_outside_its_window(backend, start):
    src, expected = noise((4, 68, 132)).transpose(0, 2, 1), noise((4, 134, 76))[::-1].copy()
    memory, window = backend.array(expected.copy()), np.s_[:, 1:133, start : start + 68]
    expected[window] = src
    _, (name,) = kernels_of(lambda: ops.strided_copy(memory[window], backend.array(src)))
    assert name.startswith("copy_stack")
    assert backend.numpy(memory).tobytes() == expected.tobytes()


VIEWS = {
    "block z over 64": lambda: noise((65, 2, 4))[:, :, ::2],
    "grid y over 65535": lambda: noise((65537, 3))[:, ::2],
    "negative stride": lambda: np.arange(4, dtype=np.int32)[::-1],
    "zero strides": lambda: np.broadcast_to(noise((5, 1)), (3, 5, 7)),
    "sliding window": lambda: sliding_window_view(noise((100,)), 41),
    "rank 9": lambda: noise((3,) * 9)[(slice(None, None, 2),) * 9].T,
    "rank 9 of three-byte items": lambda: noise((3,) * 9, "V3")[(slice(None, None, 2),) * 9].T,
    "stride of odd bytes": lambda: as_strided(noise((64,)), (7, 3), (13, 5)),
    "field of a packed record": lambda: noise((50,), np.dtype("u1,f8"))["f1"],
}
NUMPY_ONLY = {"rank 9 of three-byte items", "stride of odd bytes", "field of a packed record"}


@pytest.mark.parametrize("name", VIEWS)
def test_awkward_views(backend, either_size, name):
    view = VIEWS[name]()
    if name in NUMPY_ONLY:  # CuPy cannot make these views
        assert ops.contiguous(view).tobytes() == view.tobytes()
    else:
        assert assert_copied(backend, view)


def test_a_contiguous_array_is_returned_as_it_is(backend):
    for shape in [(), (0, 8), (4, 0), (3, 5)]:
        x = backend.array(noise(shape))
        assert kernels_of(lambda x=x: ops.contiguous(x) is x) == (True, [])


def test_rank_0_and_empty_copies(backend):
    dst = backend.array(np.zeros((), np.float32))
    assert ops.strided_copy(dst, backend.array(np.array(7, np.float32))) is dst
    assert backend.numpy(dst) == 7
    nothing = backend.array(noise((0, 8)))
    assert kernels_of(lambda: ops.strided_copy(nothing, backend.array(noise((8,)))))[1] == []


COPIES = {
    "into a slice": lambda a: (a[0, 3:70, 1:68], a[1, :67, :67]),
    "into a reversed, stepped transpose": lambda a: (a[0, ::-2, ::2].T, a[1, :66, :66]),
    "transposed into a window": lambda a: (a[0, 4:72, 8:76], a[1, :68, :68].T),
    "broadcast": lambda a: (a[0, ::2], a[1:, :1]),
    "overlap, shifted up": lambda a: (a[0, 1:], a[0, :-1]),
    "overlap, shifted down": lambda a: (a[0, :, :-1], a[0, :, 1:]),
    "overlap, reversed": lambda a: (a[0], a[0, ::-1, ::-1]),
    "overlap, transposed": lambda a: (a[0], a[0].T),
    "overlap, broadcast": lambda a: (a[0], a[0, :, 5]),
    "onto itself": lambda a: (a[0].T, a[0].T),
}


@pytest.mark.parametrize("name", COPIES)
def test_strided_copy_changes_what_numpy_changes(backend, either_size, name):
    expected, memory = noise((2, 132, 132)), backend.array(noise((2, 132, 132)))
    np.copyto(*COPIES[name](expected))
    ops.strided_copy(*COPIES[name](memory))
    assert backend.numpy(memory).tobytes() == expected.tobytes()


@pytest.mark.parametrize("start", [0, 1, 15, 16, 31])
@pytest.mark.parametrize(
    ("kernel", "rows", "cols"), [("shifted", 257, 131), ("narrow", 1031, 3), ("narrow", 5, 1031)]
)
def test_unaligned_vectors_write_nothing_outside_their_rows(
    monkeypatch, backend, large, kernel, rows, cols, start
):
    monkeypatch.setattr(choice, "SMALL", 0)
    monkeypatch.setattr(_copy, "_plan", _copy._plan.__wrapped__)

    def window(memory):
        rows_apart = rows + 2 * (rows > 5)
        return memory[start : start + cols * rows_apart].reshape(cols, rows_apart)[:, :rows]

    src = noise((rows * cols + 3,), "uint8")[3:].reshape(rows, cols).T
    expected = noise(((rows + 2) * cols + 64,), "uint8")[::-1].copy()
    memory = backend.array(expected.copy())
    window(expected)[...] = src
    _, (name,) = kernels_of(lambda: ops.strided_copy(window(memory), backend.array(src)))
    assert name.startswith(f"copy_{kernel}")
    assert backend.numpy(memory).tobytes() == expected.tobytes()


@pytest.mark.parametrize("view", [view for _, view in PATHS[::3]])
def test_warps_of_64_lanes(large, view):
    with emulator.warp_size(64):
        assert ops.contiguous(view()).tobytes() == view().tobytes()


@pytest.mark.parametrize("view", [PATHS[1][1], PATHS[3][1], PATHS[5][1]])
def test_a_copy_cut_into_pieces_is_the_same_copy(either_size, monkeypatch, view):
    monkeypatch.setattr(_copy, "pieces", lambda copy: words.pieces(copy, reach=3000))
    monkeypatch.setattr(_copy, "_plan", _copy._plan.__wrapped__)
    got, names = kernels_of(lambda: ops.contiguous(view()))
    assert len(names) > 1
    assert got.tobytes() == view().tobytes()


def test_pieces_of_a_huge_copy_stay_within_32_bits():
    n = 200_003
    parts = list(words.pieces(words.as_words((n, n), 1, (-1, n), (n, 1), 0, 0)))
    assert sum(part.size for part in parts) == n * n
    for part in parts:
        assert sum((axis.length - 1) * max(abs(axis.src), axis.dst) for axis in part.axes) < 2**31


@pytest.mark.parametrize("view", [PATHS[place][1] for place in (5, 7, 8, 9, -2, -1)])
def test_tiles_have_no_bank_conflicts(large, view):
    with emulator.trace() as launches:
        ops.contiguous(view())
    totals = launches[0].totals()
    assert totals.shared_requests > 0 and totals.bank_conflicts == 0


X = noise((4, 6))


@pytest.mark.parametrize(
    ("error", "message", "dst", "src"),
    [
        (TypeError, "src must be a CuPy or NumPy array", X, [1.0]),
        (TypeError, "dst is float32, but src is float16", X, noise((4, 6), "float16")),
        (TypeError, "Python objects", np.zeros(2, object), np.zeros(2, object)),
        (ValueError, r"\(6, 4\) does not broadcast", X, X.T),
        (ValueError, "does not broadcast", X[0], X),
        (ValueError, "read-only", np.broadcast_to(X, X.shape), X),
        (ValueError, "may share memory", as_strided(noise((6,)), (4, 6), (0, 4)), X),
        (ValueError, "may share memory", as_strided(X, (4, 6), (4, 4)), X),
        (ValueError, "10 axes, over the limit of 9", noise((1,) * 10), X[0, :1]),
    ],
)
def test_bad_arguments_are_refused_before_any_launch(error, message, dst, src):
    launches = []
    with observe(launches.append), pytest.raises(error, match=message):
        ops.strided_copy(dst, src)
    assert not launches


@pytest.mark.huge
@pytest.mark.needs("gpu")
@pytest.mark.parametrize(
    ("shape", "view"),
    [
        ((46_349, 46_351), lambda x: x.T),
        ((2**31 // 3 + 4099, 3), lambda x: x.T),
        ((2**31 + 4099,), lambda x: x[::-1]),
    ],
)
def test_more_than_2_to_the_31_elements(shape, view):
    import cupy

    size = math.prod(shape)
    period = cupy.arange(251, dtype=cupy.uint8)
    x = view(cupy.tile(period, size // 251 + 1)[:size].reshape(shape))
    got = ops.contiguous(x)
    assert address(got) != address(x)
    assert bool((got == x).all())
