"""`ops.matmul` beside cuBLAS, as PyTorch calls it. PyTorch keeps TF32 off unless it is asked."""

from dataclasses import replace

import numpy as np

from opperf import ops
from opperf.arrays import Array
from opperf.measure import Case, Data, Experiment, Tolerance, experiment, peers
from opperf.ops.reference import matmul

CUBLAS = "cuBLAS"


def product(m: int, n: int, k: int, dtype: str, form: str = "a @ w.T") -> Case:
    return Case(f"{form}: m {m}, n {n}, k {k}, {dtype}", m=m, n=n, k=k, dtype=dtype, form=form)


def drawn(seed: int, count: int) -> list[Case]:
    """Layers with log-uniform sides, whose rows are multiples of 16 bytes, and 2**28 to 2**37 products."""
    rng, cases = np.random.default_rng(seed), list[Case]()
    while len(cases) < count:
        m, n, k = (int(2 ** rng.uniform(least, 14)) for least in (6, 8, 8))
        if 2**28 <= m * n * k <= 2**37:
            cases.append(product(m, n // 8 * 8, k // 8 * 8, ("float16", "bfloat16")[len(cases) % 2]))
    return cases


def operands(data: Data, m: int, n: int, k: int, dtype: str, form: str) -> tuple[Array, Array]:
    left, right = form.split(" @ ")
    a = data.normal((k, m), dtype).T if left.endswith(".T") else data.normal((m, k), dtype)
    return a, data.normal((n, k), dtype).T if right.endswith(".T") else data.normal((k, n), dtype)


def against_cublas(cases: list[Case]) -> Experiment:
    # cuBLAS may round the parts of a split k to 16 bits before it adds them.
    library = replace(peers.torch_variant(lambda a, b: a @ b, roundings=2), library=True)
    return Experiment(
        variants={peers.OURS: ops.matmul, CUBLAS: library},
        inputs=operands,
        reference=matmul,
        cases=cases,
        small=[product(37, 72, 40, cases[0].params["dtype"])],
        tolerance=lambda k: Tolerance(reduction=k),
        flops=lambda m, n, k: 2 * m * n * k,
    )


@experiment
def compute_matmul() -> Experiment:
    return against_cublas(
        [
            product(4096, 4096, 4096, "bfloat16"),
            product(8192, 8192, 8192, "bfloat16"),
            product(16384, 14336, 4096, "bfloat16"),
            product(4099, 4104, 4088, "bfloat16"),
            product(5000, 3000, 7000, "float16"),
            product(1531, 11016, 2056, "bfloat16"),
            product(12345, 1000, 3336, "float16"),
            product(1000, 1000, 1000, "float16"),
            product(2001, 2008, 2024, "bfloat16"),
            product(9001, 6008, 264, "bfloat16"),
            product(520, 776, 30008, "float16"),
            product(13, 14344, 4104, "bfloat16"),
            product(3001, 5128, 4104, "bfloat16", "a @ b"),
            product(3080, 4104, 9001, "float16", "a.T @ b"),
        ]
    )


@experiment
def compute_matmul_float32() -> Experiment:
    return against_cublas(
        [
            product(4096, 4096, 4096, "float32"),
            product(4099, 4100, 4092, "float32"),
            product(1531, 11012, 2052, "float32"),
            product(1000, 1000, 1000, "float32"),
            product(9001, 6004, 260, "float32"),
            product(516, 772, 30004, "float32"),
            product(13, 14340, 4100, "float32"),
            product(3001, 5124, 4100, "float32", "a @ b"),
        ]
    )
