"""Which layers go to a kernel of own.cu, or to `ops.matmul`'s for float32, instead of the library."""

import math
from collections.abc import Callable

import numpy as np

from opperf.arrays import Array
from opperf.compiler.sources import cuda_source, instance
from opperf.kernel import Kernel, Prepared
from opperf.kernel.divmod import divider
from opperf.launch import Device, ceil_div
from opperf.ops._bias_act.choice import ACTIVATIONS
from opperf.ops._common.sizes import PACK_BYTES, is_brief, power_of_two
from opperf.ops._linear.choice import Matrix, View, as_matrix
from opperf.ops._matmul import float32
from opperf.ops._matmul.choice import adding_partials
from opperf.ops._matmul.problem import Operand, Problem

SOURCE = cuda_source(__file__, "own.cu")

LONG_SUM = 8192  # terms: several blocks should share so many, which `dots` cannot do

Launch = Callable[[Array, Array, Array | None, Array], None]  # x, weight, bias, out


def choose(x: View, weight: View, bias: View | None, activation: str | None, device: Device) -> Launch | None:
    dtype, m, (n, k) = x.dtype, math.prod(x.shape[:-1]), weight.shape
    packed = Matrix(False, k, PACK_BYTES)
    plain_bias = bias is None or (bias.offset == 0 and bias.strides == (dtype.itemsize,))
    if not (as_matrix(x) == as_matrix(weight) == packed and plain_bias and max(m, n, k, m * n // 64) < 2**30):
        return None
    function = ACTIVATIONS[activation] if activation else "Identity"
    layer = dtype, function, m, n, k, device
    work = m * n * max(k, 512)  # below 512 terms, a block of `dots` mostly adds up its threads' sums
    if dtype.itemsize == 4:  # given a bias, the library picks a slow kernel for many float32 shapes
        is_thin = k >= 128 and n <= 16
        return dots(*layer) if k < LONG_SUM and (is_thin or is_brief(work / 3, device)) else tiles(*layer)
    if k <= 128 and device.compute_capability >= (8, 0):
        # The library pads k to 64, has no epilogue for two activations, and is slow on unaligned rows.
        if n % 8 == 0:
            library_is_slow = k < 64 or (k == 64 and n <= 256) or activation in ("silu", "gelu")
        else:
            library_is_slow = n < 128
        if library_is_slow or is_brief(16 * m * n, device):
            return short_k(*layer)
    if n % 8 == 0 and k > LONG_SUM:
        return None
    # The library adds up a long sum with a second kernel, and on unaligned rows has only slow ones.
    allowance = 8 if n % 8 and k >= 1024 else 3 if k >= 2048 else 1
    is_thin = k >= 256 and n <= 4
    return dots(*layer) if is_thin or is_brief(work / allowance, device) else None


def short_k(dtype: np.dtype, function: str, m: int, n: int, k: int, device: Device) -> Prepared:
    across = ceil_div(n, 32)
    rows = min(max(power_of_two(m * across // (12 * device.sm_count)), 16), 128)  # more once the GPU is full
    store = 8 if n % 8 == 0 else 2 if n % 2 == 0 else 1
    kernel = Kernel(SOURCE, instance("linear_short_k", dtype, function, ceil_div(k, 32), store))
    return kernel.prepare(ceil_div(across * ceil_div(m, rows), 4), 128, (m, n, k, rows, divider(across)))


def dots(dtype: np.dtype, function: str, m: int, n: int, k: int, device: Device) -> Prepared:
    across, packs = ceil_div(n, 8), k * dtype.itemsize // PACK_BYTES
    blocks = across * ceil_div(m, 4)
    # Enough threads to fill the GPU, or to shorten a long sum.
    wanted = min(packs, max(packs // 8, 512 * device.sm_count // blocks))
    threads = min(max(power_of_two(wanted), device.warp_size), 256)
    kernel = Kernel(SOURCE, instance("linear_dots", dtype, function))
    return kernel.prepare(blocks, threads, (m, n, k, divider(across)))


def tiles(dtype: np.dtype, function: str, m: int, n: int, k: int, device: Device) -> Launch:
    problem = Problem(m, n, k, Operand(k, True), Operand(k, True), dtype, device)
    plan = float32.tiled(problem, *float32.cheapest(problem), function)
    launch = plan.launch if plan.splits == 1 else adding_partials(problem, plan, function)
    return lambda x, weight, bias, out: launch(x, weight, out, bias)
