"""How a linear layer is put to cuBLASLt: which operands it reads in place, and what its epilogue does."""

import math
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from opperf.ops._common.layout import Dims, merge_dims
from opperf.ops._common.sizes import PACK_BYTES

LARGEST_STEP = 2**31 - 1  # in elements; the library's kernels keep a leading dimension in 32 bits


class View(NamedTuple):
    """All that the route depends on in an operand. `offset` is its address modulo 16."""

    dtype: np.dtype
    shape: Dims
    strides: Dims
    offset: int
    device: int


class Matrix(NamedTuple):
    """An operand of k columns, as BLAS describes one.

    Its rows are dense and `step` elements apart; if it is `transposed`, its columns are.
    Each of them starts at a multiple of `alignment` bytes.
    """

    transposed: bool
    step: int
    alignment: int


class Product(NamedTuple):
    """One library call: the dense (m, n) result of epilogue(x @ weight.T), x being (m, k)."""

    dtype: np.dtype
    m: int
    n: int
    k: int
    x: Matrix
    weight: Matrix
    epilogue: str
    result: np.dtype


class Finish(Enum):
    """What a second kernel has to do to the library's result."""

    ACTIVATION = auto()  # in place
    BIAS_AND_ACTIVATION = auto()  # in place
    SUMS = auto()  # bias and activation, on the way from float32 to the layer's dtype


class Route(NamedTuple):
    """The library call, the operands to copy for it, and what is left to do after it."""

    product: Product
    pack_x: bool
    pack_weight: bool
    pack_bias: bool
    finish: Finish | None


def as_matrix(view: View) -> Matrix | None:
    """Describe a view whose leading axes count as rows, or return None if BLAS cannot read it in place."""
    itemsize, k, along_row = view.dtype.itemsize, view.shape[-1], view.strides[-1]
    lengths, (steps,) = merge_dims(view.shape[:-1], view.strides[:-1])
    if len(lengths) > 1 or view.offset % itemsize or k == 0:
        return None
    rows, along_column = (lengths[0], steps[0]) if lengths else (1, k * itemsize)
    if along_row == itemsize or k == 1:
        transposed, step, dense = False, along_column, k
    elif along_column == itemsize or rows == 1:
        transposed, step, dense = True, along_row, rows
    else:
        return None
    if step % itemsize or not dense <= step // itemsize <= LARGEST_STEP:
        return None
    return Matrix(transposed, step // itemsize, math.gcd(PACK_BYTES, view.offset, step))


def worth_aligning(m: int, n: int, k: int, itemsize: int) -> bool:
    """Whether padded copies cost less than the slower kernels that the library has for unaligned rows."""
    # Padding n costs a copy of the result, which only a long sum repays. A short k is cheap to pad.
    least_k = 128 if n % (PACK_BYTES // itemsize) else 1
    is_large = m * n * max(k, 128) >= 2**30 and min(m, n) >= 128
    # A thin layer reads little but x, which needs no copy if its own rows are aligned.
    is_tall = n < 128 and n % 8 != 0 and k % 8 == 0 and m * k >= (2**23 if n > 16 else 2**25) and k >= 8 * n
    return itemsize == 2 and k >= least_k and (is_large or is_tall)


def endings(activation: str | None, has_bias: bool, itemsize: int) -> list[tuple[str, Finish | None]]:
    """The ways to share bias and activation between an epilogue and a second kernel, fastest first."""
    bias = "BIAS" if has_bias else "DEFAULT"
    found: list[tuple[str, Finish | None]]
    if activation is None:
        found = [(bias, None)]
    elif activation == "relu":  # it gives the same value before rounding as after
        apart = (bias, Finish.ACTIVATION) if itemsize == 2 else ("DEFAULT", Finish.BIAS_AND_ACTIVATION)
        found = [("RELU_BIAS" if has_bias else "RELU", None), apart]
    elif activation == "gelu_tanh" and itemsize == 2:  # the library's tanh is too coarse for float32
        found = [("GELU_BIAS" if has_bias else "GELU", None)]
    else:  # it has no SiLU, and no GELU by erf
        found = [("DEFAULT", Finish.BIAS_AND_ACTIVATION)]
    return [*found, ("DEFAULT", Finish.SUMS)]


def routes(x: View, weight: View, bias: View | None, activation: str | None) -> list[Route]:
    """The routes to a result that is not empty. Their products may be padded beyond its n and k."""
    dtype, size = x.dtype, x.dtype.itemsize
    m, (n, k) = math.prod(x.shape[:-1]), weight.shape
    x_matrix, weight_matrix = as_matrix(x), as_matrix(weight)
    padded_n, padded_k = n, max(k, 1)  # an empty sum is 0, as is a sum of one zero
    if worth_aligning(m, n, k, size):
        padded_n, padded_k = n + -n % (PACK_BYTES // size), k + -k % (PACK_BYTES // size)
        if x_matrix and (x_matrix.alignment < PACK_BYTES or padded_k > k):
            x_matrix = None
        if weight_matrix and (weight_matrix.alignment < PACK_BYTES or padded_k > k or padded_n > n):
            weight_matrix = None
    packed = Matrix(False, padded_k, math.gcd(PACK_BYTES, padded_k * size))
    operands = (dtype, m, padded_n, padded_k, x_matrix or packed, weight_matrix or packed)
    pack_bias = bias is not None and (bias.offset != 0 or bias.strides != (size,) or padded_n > n)
    return [
        Route(
            Product(*operands, epilogue, np.dtype(np.float32) if finish is Finish.SUMS else dtype),
            *(x_matrix is None, weight_matrix is None, pack_bias),
            finish,
        )
        for epilogue, finish in endings(activation, bias is not None, size)
    ]
