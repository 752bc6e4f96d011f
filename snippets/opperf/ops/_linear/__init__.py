"""A linear layer as one cuBLASLt call, with bias and activation in its epilogue where it has them.

Small layers, thin results, short sums and dense float32 layers go to kernels of our own: see own.py.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from opperf.arrays import ALIGNMENT, Array, empty
from opperf.launch import devices
from opperf.ops._bias_act import bias_act_into
from opperf.ops._common.checks import check_floats
from opperf.ops._common.scratch import scratch
from opperf.ops._copy import strided_copy
from opperf.ops._linear import own
from opperf.ops._linear.choice import Finish, Route, View, routes
from opperf.ops._linear.cublaslt import SMALL_WORKSPACE, Plan, current_place, describe, result_and_workspace
from opperf.ops._linear.finish import finish_sums

ACTIVATIONS = (None, "relu", "silu", "gelu", "gelu_tanh")


class Planned(NamedTuple):
    """The result's shape and, unless it is empty, its plan.

    A single call with a small workspace finds that at `workspace_start`, past the result's end. Any other
    follows its `route`. A layer that needs no library has a `launch` instead.
    """

    shape: tuple[int, ...]
    plan: Plan | None = None
    route: Route | None = None
    workspace_start: int = 0
    launch: own.Launch | None = None


def linear(x: Array, weight: Array, bias: Array | None, activation: str | None = None) -> Array:
    """`activation(x @ weight.T + bias)`, as a new C-contiguous array. Needs a GPU and nvmath-python.

    `x` has shape (..., k), `weight` (n, k), and `bias` (n,) or is None. `activation` is None, "relu", "silu",
    "gelu" (with erf) or "gelu_tanh". Sums are kept in float32, and float32 inputs are never rounded to TF32.
    The result is rounded once, but for "silu" and "gelu", which may round the product too.
    """
    if activation not in ACTIVATIONS:
        raise ValueError(f"activation must be one of {', '.join(map(repr, ACTIVATIONS))}, not {activation!r}")
    try:
        views = describe(x), describe(weight), None if bias is None else describe(bias)
    except (AttributeError, ValueError):  # not CuPy's; NumPy refuses `.data` for bfloat16
        check_floats(x=x, weight=weight, bias=x if bias is None else bias)
        raise TypeError("linear calls cuBLASLt, which the emulator cannot run: pass CuPy arrays") from None
    device, stream = current_place()
    shape, plan, route, workspace_start, launch = _plan(views, activation, device)
    if plan and workspace_start:
        out, workspace = result_and_workspace(shape, x.dtype, workspace_start)
        plan.run(x, weight, bias, out, stream, workspace)
        return out
    out = empty(x, shape)
    if launch:
        launch(x, weight, bias, out)
    elif plan and route:
        _run_in_steps(plan, route, x, weight, bias, activation, out, stream)
    return out


def _run_in_steps(
    plan: Plan, route: Route, x: Array, weight: Array, bias: Array | None, activation: str | None,
    out: Array, stream: int,
) -> None:  # fmt: skip
    """The library call, with the copies that go before it and the kernels that go after."""
    product, shape = route.product, out.shape
    if route.pack_x:
        x = _packed(x, (*shape[:-1], product.k))
    if route.pack_weight:
        weight = _packed(weight, (product.n, product.k))
    if route.pack_bias:
        bias = _packed(bias, (product.n,))
    result = out if product.n == shape[-1] else scratch(out, (*shape[:-1], product.n))
    sums = scratch(out, result.shape, np.float32) if route.finish is Finish.SUMS else result

    plan.run(x, weight, bias, sums, stream)
    if route.finish is Finish.SUMS:
        finish_sums(sums, bias, activation, result)
    elif route.finish and activation:
        adds_bias = bias is not None and route.finish is Finish.BIAS_AND_ACTIVATION
        bias_act_into(result, bias if adds_bias else _zeros(out, (product.n,)), activation, result)
    if result is not out:
        strided_copy(out, result[..., : shape[-1]])


@lru_cache(maxsize=256)  # a model has a few dozen shapes
def _plan(views: tuple[tuple, tuple, tuple | None], activation: str | None, device: int) -> Planned:
    """Check a call and plan it. `views` has the fields of a View for x, weight and bias."""
    x, weight, bias = View(*views[0]), View(*views[1]), View(*views[2]) if views[2] else None
    named = {name: view for name, view in (("x", x), ("weight", weight), ("bias", bias)) if view}
    check_floats(**{name: np.empty(0, view.dtype) for name, view in named.items()})
    if len(weight.shape) != 2:
        raise ValueError(f"weight must have shape (n, k), not {weight.shape}")
    n, k = weight.shape
    if x.shape[-1:] != (k,):
        raise ValueError(f"x must have shape (..., {k}) to match a weight of {weight.shape}, not {x.shape}")
    if bias and bias.shape != (n,):
        raise ValueError(f"bias must have shape ({n},) to match a weight of {weight.shape}, not {bias.shape}")
    for name, view in named.items():
        if view.device != device:
            raise ValueError(f"{name} is on GPU {view.device}, but the current GPU is {device}")
    shape = (*x.shape[:-1], n)
    if 0 in shape:
        return Planned(shape)
    if launch := own.choose(x, weight, bias, activation, devices.device()):
        return Planned(shape, launch=launch)
    for route in routes(x, weight, bias, activation):
        plan = Plan(route.product, device)
        if plan.is_faithful:
            in_steps = route.pack_x or route.pack_weight or route.pack_bias or route.finish
            if in_steps or plan.workspace_bytes > SMALL_WORKSPACE:
                return Planned(shape, plan, route)
            size = math.prod(shape) * x.dtype.itemsize
            return Planned(shape, plan, workspace_start=size + -size % ALIGNMENT)
    m = route.product.m
    raise ValueError(
        f"cuBLASLt has no kernel on this GPU for a {x.dtype} product with m = {m}, n = {n}, k = {k}"
    )


def _zeros(like: Array, shape: tuple[int, ...]) -> Array:
    array = scratch(like, shape)
    array.fill(0)
    return array


def _packed(array: Array, shape: tuple[int, ...]) -> Array:
    """An aligned, dense copy, padded with zeros to `shape`."""
    packed = scratch(array, shape) if shape == array.shape else _zeros(array, shape)
    strided_copy(packed[tuple(map(slice, array.shape))], array)
    return packed
