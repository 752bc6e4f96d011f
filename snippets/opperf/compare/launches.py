"""Sees which kernels a variant launches, be it through `Kernel` or a plain `cupy.RawKernel`."""

from collections.abc import Callable
from functools import cache
from typing import Any

from opperf.kernel import Kernel, Launch, observe
from opperf.launch.limits import as_dims
from opperf.measure import needs

_listeners: list[list[Launch]] = []


@cache
def watch_raw_kernels() -> None:
    """From here on, a `cupy.RawKernel` reports its launches to `capture`. CuPy has no hook for that."""
    if needs.missing(["gpu"]):
        return
    import cupy

    class RawKernel(cupy.RawKernel):
        def __call__(self, grid: Any, block: Any, args: Any, **options: Any) -> None:
            for seen in _listeners:
                dims = as_dims(grid, "grid"), as_dims(block, "block")
                kernel = Kernel(self.code, self.name, self.options, self.enable_cooperative_groups)
                seen.append(Launch(kernel, *dims, args, options.get("shared_mem", 0), emulated=False))
            super().__call__(grid, block, args, **options)

    cupy.RawKernel = RawKernel


def capture(call: Callable[[], Any]) -> list[Launch]:
    """Make the call, and return its launches."""
    seen: list[Launch] = []
    _listeners.append(seen)
    try:
        with observe(seen.append):
            call()
    finally:
        _listeners.pop()
    return seen
