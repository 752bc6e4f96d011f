"""A Kernel converts what it can, and names the cause of anything else."""

import subprocess
import sys

import numpy as np
import pytest

from opperf import Kernel, LaunchError, guide
from opperf.arrays import Strided, bfloat16
from opperf.errors import CompileError
from opperf.kernel import observe

SOURCE = r"""
#include "portable.cuh"
extern "C" __global__ void scale(const float* x, float* out, float factor, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) out[i] = x[i] * factor;
}
template <typename T> __global__ void fill(T* out, T value) { out[threadIdx.x] = value; }
struct Line { int slope; float offset; };
__global__ void apply(float* out, Line line) { out[threadIdx.x] = line.slope * threadIdx.x + line.offset; }
__global__ void last_of_shared(int* out, int count) {
    extern __shared__ int items[];
    items[count - 1] = count;
    *out = items[count - 1];
}
#define DEFINE(name) __global__ void name(float* out, float value) { *out = value; }
DEFINE(from_macro)
"""
scale = Kernel(SOURCE, "scale")


@pytest.fixture
def x(backend):
    return backend.array(np.arange(8, dtype=np.float32))


@pytest.mark.parametrize("factor", [2.0, 2, np.float64(2), np.float32(2)])
def test_numbers_are_converted_to_the_declared_type(backend, x, factor):
    out = backend.xp.zeros_like(x)
    scale((1,), (8,), (x, out, factor, np.int64(8)))
    assert out.tolist() == [0, 2, 4, 6, 8, 10, 12, 14]


@pytest.mark.parametrize(
    ("c_type", "dtype"), [("__half", np.float16), ("bfloat16", bfloat16), ("double", float)]
)
def test_template_parameters_give_the_types(backend, c_type, dtype):
    out = backend.array(np.zeros(2, dtype))
    Kernel(SOURCE, f"fill<{c_type}>")(1, 2, (out, 1.5))
    assert backend.numpy(out).astype(float).tolist() == [1.5, 1.5]


def test_struct_goes_by_value_and_its_size_is_checked(backend, x):
    Kernel(SOURCE, "apply")(1, 2, (x, np.array([(3, 0.5)], "i4,f4")[0]))
    assert x[:2].tolist() == [0.5, 3.5]
    with pytest.raises(Exception, match=r"argument .line. .*16"):
        Kernel(SOURCE, "apply")(1, 2, (x, np.array([(3, 0.5)], "i8,f8")[0]))


def test_hidden_signature_takes_only_numpy_scalars(x):
    with pytest.raises(TypeError, match=r"argument 2 .* NumPy scalar"):
        Kernel(SOURCE, "from_macro")(1, 1, (x, 2.0))
    Kernel(SOURCE, "from_macro")(1, 1, (x, np.float32(2)))
    assert x[0] == 2


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda x: (x, x, 2.0), TypeError, r"takes 4 arguments \(x, out, factor, n\), not 3"),
        (lambda x: (x.astype(np.float64), x, 2.0, 8), TypeError, "'x'.*needs a float32 array.*float64"),
        (lambda x: (x, [0.0], 2.0, 8), TypeError, "'out'.*got a list"),
        (lambda x: (x, x, x, 8), TypeError, "'factor'.*needs a number"),
        (lambda x: (x, x, 2.0, 8.0), TypeError, "'n'.*needs an integer"),
        (lambda x: (x, x, 2.0, 2**31), ValueError, "'n'.*2147483647, but got 2147483648"),
        (lambda x: (x.reshape(2, 4).T, x, 2.0, 8), ValueError, "'x'.*not contiguous"),
        (lambda x: x, TypeError, "go in a tuple"),
    ],
)
def test_bad_arguments_are_named(x, make, error, message):
    with pytest.raises(error, match=message):
        scale(1, 8, make(x))


def test_strided_passes_a_view(backend, x):
    out = backend.xp.zeros_like(x)
    scale(1, 1, (Strided(x[3::2]), out, 1.0, 1))
    assert out[0] == 3


@pytest.mark.parametrize(
    ("grid", "block", "shared", "message"),
    [
        (1, (2, 2, 65), 0, "block z is 65, over the limit of 64"),
        (1, (64, 32), 0, "2048 threads, over the limit of 1024"),
        ((1, 65536), 1, 0, "grid y is 65536, over the limit of 65535"),
        (0, 1, 0, "grid x is 0"),
        (1.5, 1, 0, "grid must be one to three integers"),
        (1, (1, 1, 1, 1), 0, "block must be one to three integers"),
        (1, 1, 2**20, "1048576 bytes of shared memory"),
    ],
)
def test_illegal_launches_are_named(x, grid, block, shared, message):
    with pytest.raises(LaunchError, match=message):
        scale(grid, block, (x, x, 1.0, 8), shared_mem=shared)


def test_shared_memory_past_48_kib_is_opted_into(backend):
    out = backend.array(np.zeros(1, np.int32))
    Kernel(SOURCE, "last_of_shared")(1, 1, (out, 15000), shared_mem=60000)
    assert out[0] == 15000


def test_compile_error_quotes_the_compiler(x):
    with pytest.raises(CompileError, match="undeclared_name"):
        Kernel("__global__ void broken(float* x) { *x = undeclared_name; }", "broken")(1, 1, (x,))


def test_observer_sees_launches_only_while_it_is_on(x):
    seen = []
    with observe(seen.append):
        scale(2, 4, (x, x, 1.0, 8))
    scale(1, 8, (x, x, 1.0, 8))
    assert [(launch.grid, launch.block) for launch in seen] == [((2, 1, 1), (4, 1, 1))]


def test_numpy_array_among_cupy_arrays_is_named(cupy):
    with pytest.raises(TypeError, match="'out' is a NumPy array among CuPy arrays"):
        scale(1, 8, (cupy.zeros(8, "f"), np.zeros(8, "f"), 1.0, 8))


def test_launch_bounds_limit_the_block_and_the_plan(cupy):
    from opperf import launch

    kernel = Kernel("__global__ void __launch_bounds__(128) bounded(int* out) { *out = 1; }", "bounded")
    with pytest.raises(LaunchError, match="over the 128 that this kernel was compiled for"):
        kernel(1, 256, (cupy.zeros(1, "i"),))
    assert launch.plan(1000, block=1024, kernel=kernel) == ((8, 1, 1), (128, 1, 1))


def test_import_loads_no_heavy_library():
    script = (
        "import sys, opperf, opperf.ops; print(*{'sphinx', 'matplotlib', 'torch', 'cupy'} & set(sys.modules))"
    )
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, cwd=guide.PACKAGE.parent, check=True
    )
    assert done.stdout.strip() == b""


def test_prepared_launch_takes_new_arrays_each_time(backend, x, unobserved):
    triple = scale.prepare(1, 4, (3.0, 4))
    first, second = backend.xp.zeros_like(x), backend.xp.zeros_like(x)
    with pytest.raises(TypeError, match="needs a float32 array"):
        triple(x.astype(np.float64), first)
    triple(x, first)
    triple(x[4:], second)
    assert (first[:5].tolist(), second[:5].tolist()) == ([0, 3, 6, 9, 0], [12, 15, 18, 21, 0])
    with pytest.raises(TypeError, match="takes 2 arrays, not 1"):
        triple(x)
    with pytest.raises(TypeError, match=r"scalars \(factor, n\), but got 1"):
        scale.prepare(1, 4, (3.0,))
