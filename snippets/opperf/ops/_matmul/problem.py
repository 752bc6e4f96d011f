"""A product, as the kernels' plans see it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from opperf.launch import Device


class Operand(NamedTuple):
    """A matrix in memory. Its rows there start on 16-byte boundaries, and may end anywhere."""

    pitch: int  # elements from one row to the next
    along_k: bool  # whether a row runs along k. Otherwise there is a row for each k


class Problem(NamedTuple):
    """out (m, n) = a (m, k) @ b (k, n). No size is 0, and out is contiguous."""

    m: int
    n: int
    k: int
    a: Operand
    b: Operand
    dtype: np.dtype
    device: Device


class Plan(NamedTuple):
    """`launch(a, b, out)` gets each operand as it lies in memory, so transposed if need be.

    With k in several `splits`, out is float32 of shape (splits, m, n), and the caller adds its parts up.
    """

    launch: Callable[..., None]
    splits: int = 1
