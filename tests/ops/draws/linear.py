"""A random linear layer."""

import numpy as np

from opperf import ops
from opperf.measure import Tolerance
from opperf.ops import reference
from opperf.ops._linear import ACTIVATIONS
from ops.draws import Call, Source

NEEDS = ("nvmath",)
KERNELS = ("linear_dots", "linear_short_k", "finish_sums", "matmul_register_tiles", "matmul_add_partials")


def draw(source: Source) -> Call:
    dtype, activation = source.dtype(), source.choice(ACTIVATIONS)
    most = 256 if source.large else 24
    packed = source.chance(3)
    if packed:  # dense and aligned, as the kernels of our own want
        m, n, k = source.size(most), source.size(most), 8 * source.size(source.choice([most // 4, most]))
    elif source.large and source.chance(40):  # large enough that unaligned operands are padded
        m, n, k = (source.integer(1024, 1040) for _ in range(3))
    elif source.large and source.chance(10):  # a long sum for few outputs, which the library splits
        m, n, k = source.size(16), source.size(16), source.size(40000, least=4096)
    else:
        multiple = source.choice([1, 1, 8])
        m, n, k = (source.size(most // multiple) * multiple for _ in range(3))
    rows = source.choice([(m,), (m,), (m,), (), (2, m // 2), (m // 3, 1, 3)])

    x = source.values((*rows, k), dtype, non_finite=True)
    weight = (source.values((n, k), np.float32) / k**0.5).astype(dtype)
    bias = None if source.chance(5) else source.values((n,), dtype, non_finite=True)

    want = reference.linear(
        *(a if a is None else a.astype(np.float64) for a in (x, weight, bias)), activation
    )
    roundings = 2 if activation in ("silu", "gelu") else 1
    args = (*(a if a is None or packed else source.view(a) for a in (x, weight, bias)), activation)
    return Call(ops.linear, args, want, Tolerance(reduction=k, roundings=roundings, magnitude=1))
