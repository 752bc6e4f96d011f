"""One case of an experiment, made concrete: its inputs, its reference, and checked calls of its variants."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from types import ModuleType
from typing import Any

import numpy as np

from opperf.arrays import ALIGNMENT, FLOATS, POISON, Array, empty, is_array
from opperf.errors import WrongResult
from opperf.measure import peers
from opperf.measure.check import Tolerance, assert_close
from opperf.measure.data import Data
from opperf.measure.definitions import Case, Exercise, Experiment, Variant, unfilled


@contextmanager
def poisoned_allocations(xp: ModuleType) -> Iterator[None]:
    """Poison what CuPy allocates, since its pool hands back memory that may hold the last right answer."""
    if xp is np:
        yield
        return
    allocate = xp.cuda.get_allocator()

    def poisoned(size: int) -> Any:
        memory = allocate(size)
        memory.memset_async(POISON, size, xp.cuda.get_current_stream())
        return memory

    with xp.cuda.using_allocator(poisoned):
        yield


def _widen(value: Any) -> Any:
    if not is_array(value):
        return value
    return value.astype(np.float64) if value.dtype in FLOATS else value.copy()


class Problem:
    """The inputs and the expected result of one case. `move` gives each input and output another place."""

    def __init__(
        self, task: Experiment | Exercise, case: Case, data: Data, move: Callable[[Any], Any] | None = None
    ) -> None:
        self.case, self.xp, self._move = case, data.xp, move or (lambda value: value)
        made = case.call(task.inputs, data)
        self.inputs = tuple(map(self._move, made if isinstance(made, (tuple, list)) else [made]))
        self.arrays = [value for value in self.inputs if is_array(value)]
        if not self.arrays:
            raise TypeError(f"the inputs of case {case.label!r} hold no array")
        want = case.call(task.reference, *map(_widen, self.inputs))
        if want is None or (want := self.xp.asarray(want)).dtype.hasobject:
            raise TypeError("the reference must return an array of numbers")
        self.want: Array = want
        self.tolerance = (
            task.tolerance if isinstance(task.tolerance, Tolerance) else case.call(task.tolerance)
        )
        self.dtype = np.dtype(task.out_dtype or self.arrays[0].dtype)
        self.bytes = sum(array.nbytes for array in self.arrays) + self.want.size * self.dtype.itemsize
        self._guarded: Array = None

    def _output(self) -> Array:
        """The poisoned output. On the GPU, where a stray write raises nothing, it has a margin each side."""
        if self.xp is np:
            return empty(self.want, dtype=self.dtype)
        if self._guarded is None:
            self._guarded = empty(
                self.want, (self.want.size * self.dtype.itemsize + 4 * ALIGNMENT,), np.uint8
            )
        self._guarded.fill(POISON)
        return self._guarded[2 * ALIGNMENT : -2 * ALIGNMENT].view(self.dtype).reshape(self.want.shape)

    def check(self, variant: Variant) -> tuple[Callable[[], Any], float]:
        """Run the variant once. Return it as a call to time, and the share of the tolerance that it used."""
        function: Any = variant.run or variant.prepare
        keywords = self.case.keywords(function, len(self.inputs))
        if any(p.name == "out" and p.default is p.empty for p in unfilled(function, len(self.inputs))):
            keywords["out"] = self._move(self._output())
        call = partial(function, *self.inputs, **keywords)
        with poisoned_allocations(self.xp):
            call = call() if variant.prepare else call
            self._wait()
            returned = call()
        self._wait()
        got = keywords.get("out", returned)
        got = peers.from_torch(got) if peers.is_tensor(got) else got
        if not (is_array(got) or isinstance(got, np.generic)):
            raise WrongResult(f"it returned {type(got).__name__}; return an array, or take a parameter `out`")
        if got.dtype in FLOATS and self.dtype.kind in "fV" and got.dtype.itemsize < self.dtype.itemsize:
            raise WrongResult(
                f"the result has dtype {got.dtype}, less precise than the expected {self.dtype}"
            )
        if self._guarded is not None and any(
            (margin != POISON).any()
            for margin in (self._guarded[: 2 * ALIGNMENT], self._guarded[-2 * ALIGNMENT :])
        ):
            raise WrongResult("it wrote outside its output")
        roundings = max(self.tolerance.roundings, variant.roundings)
        error = assert_close(got, self.want, replace(self.tolerance, roundings=roundings))
        if peers.is_tensor(returned) and not any(
            self.xp.may_share_memory(got, given) for given in self.arrays
        ):
            returned.detach().fill_(float("nan") if returned.is_floating_point() else 0)  # PyTorch pools too
        return call, error

    def _wait(self) -> None:
        if self.xp is not np:
            self.xp.cuda.runtime.deviceSynchronize()
