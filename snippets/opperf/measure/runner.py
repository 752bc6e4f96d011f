"""Runs an experiment: checks every variant, then times it, and returns a record."""

import sys
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from types import ModuleType
from typing import Any, Protocol

import numpy as np

from opperf import released
from opperf.errors import UserError
from opperf.measure import environment, needs, timing
from opperf.measure.data import Data
from opperf.measure.definitions import Case, Experiment, Variant
from opperf.measure.problem import Problem
from opperf.measure.records import CaseRecord, Measurement, Record, as_json

__getattr__ = released.moved_from(__name__)

# After memory is freed, an H200 copies a tenth slower for a second per 450 GB of it. This leaves a margin.
SETTLING_RATE = 200e9  # bytes a second


class Entry(Protocol):
    """Something to record: an experiment, or a probe for other evidence."""

    @property
    def name(self) -> str: ...
    @property
    def needs(self) -> tuple[str, ...]: ...
    def fingerprint(self) -> str: ...
    def build(self) -> Any: ...


def today() -> str:
    return datetime.now(UTC).date().isoformat()


def default_namespace() -> ModuleType:
    """CuPy where it has a GPU to run on; otherwise NumPy, and so the emulator."""
    if needs.missing(["gpu"]):
        return np
    import cupy

    return cupy


def release_memory() -> None:
    """Hand pooled memory back, so that CuPy and PyTorch do not starve each other, and let the GPU settle."""
    cupy = sys.modules["cupy"]
    freed = cupy.get_default_memory_pool().free_bytes()
    cupy.get_default_memory_pool().free_all_blocks()
    if torch := sys.modules.get("torch"):
        freed += torch.cuda.memory_reserved()
        torch.cuda.empty_cache()
        freed -= torch.cuda.memory_reserved()
    time.sleep(freed / SETTLING_RATE)


def out_of_memory() -> tuple[type[BaseException], ...]:
    """CuPy's exception, which is a MemoryError, and PyTorch's if it is loaded."""
    return (MemoryError, sys.modules["torch"].OutOfMemoryError) if "torch" in sys.modules else (MemoryError,)


@contextmanager
def naming(variant: str, case: Case) -> Iterator[None]:
    """Say in any error which variant and case it came from."""
    try:
        yield
    except UserError as error:
        raise type(error)(f"{variant}, on {case.label}: {error}") from None
    except Exception as error:
        error.add_note(f"in variant {variant}, on {case.label}")
        raise


def runnable(experiment: Experiment, xp: ModuleType) -> tuple[dict[str, Variant], list[str]]:
    """The variants that can run with this array module, and a note on each of the others."""
    variants, left_out = {}, []
    for name in experiment.variants:
        variant = experiment.variant(name)
        lacks = (
            ["needs an NVIDIA GPU"]
            if xp is np and needs.uses_gpu(variant.needs)
            else needs.missing(variant.needs)
        )
        if lacks:
            left_out.append(f"{name} {lacks[0]}")
        else:
            variants[name] = variant
    return variants, left_out


def time_case(
    experiment: Experiment,
    problem: Problem,
    checked: dict[str, tuple[Callable[[], Any], float]],
    rounds: int,
    aside: Collection[str] = (),
) -> CaseRecord:
    """Time the calls that `problem.check` returned. Those named in `aside` work on another stream."""
    case, cache = problem.case, {name: experiment.variant(name).cache for name in checked}
    calls = {name: call for name, (call, _) in checked.items()}
    warm = [name for name in cache if cache[name] == "warm"]
    timings = timing.time_calls(calls, rounds, warm, problem.restore if problem.inplace else None, aside)
    results = {
        name: Measurement(
            samples_us=[round(sample, 3) for sample in found.samples_us],
            host_us=round(found.host_us, 2),
            error=round(checked[name][1], 4),
            cache=cache[name],
            includes_host=found.includes_host,
        )
        for name, found in timings.items()
    }
    return CaseRecord(
        label=case.label,
        params=as_json(case.params),
        bytes=int(case.call(experiment.bytes) if experiment.bytes else problem.bytes),
        flops=int(case.call(experiment.flops)) if experiment.flops else None,
        results=results,
    )


def check_all(
    problem: Problem, variants: dict[str, Variant], left_out: list[str] | None = None
) -> dict[str, tuple[Callable[[], Any], float]]:
    """`problem.check` of each variant that applies. Those that cannot run it are noted in `left_out`."""
    checked = {}
    for name, variant in variants.items():
        if variant.applies(problem.case):
            with naming(name, problem.case):
                try:
                    checked[name] = problem.check(variant)
                except needs.Lacking as lack:
                    if left_out is not None and f"{name} {lack}" not in left_out:
                        left_out.append(f"{name} {lack}")
    return checked


def _measure_case(
    experiment: Experiment, case: Case, variants: dict[str, Variant], data: Data, left_out: list[str]
) -> CaseRecord:
    problem = Problem(experiment, case, data)
    return time_case(experiment, problem, check_all(problem, variants, left_out), timing.ROUNDS)


def _measure_experiment(experiment: Experiment) -> dict[str, Any]:
    import cupy

    variants, left_out = runnable(experiment, cupy)
    ceiling_gbs, empty_us = timing.limits()
    cases, data = [], Data(cupy)
    for case in experiment.cases:
        for last_try in (False, True):
            try:
                cases.append(_measure_case(experiment, case, variants, data, left_out))
                break
            except out_of_memory():
                if last_try:
                    left_out.append(f"{case.label} needs more memory than this GPU has free")
            release_memory()
    return {
        "ceiling_gbs": round(ceiling_gbs, 1),
        "empty_us": round(empty_us, 3),
        "cases": cases,
        "left_out": left_out,
    }


def measure(entry: Entry) -> Record:
    """Run an experiment or a probe now. A wrong result raises, so it never gets a time."""
    if lacks := needs.missing(entry.needs):
        raise UserError(f"{entry.name} {lacks[0]}")
    fingerprint, on_gpu = entry.fingerprint(), needs.uses_gpu(entry.needs)
    try:
        built = entry.build()
        fields = _measure_experiment(built) if isinstance(built, Experiment) else {"data": as_json(built)}
    finally:
        if on_gpu and "cupy" in sys.modules:
            release_memory()
    found = environment.describe(entry.needs, on_gpu)
    return Record(entry.name, fingerprint, today(), found, timing.METHOD, **fields)


def check_small(experiment: Experiment, xp: ModuleType | None = None) -> list[str]:
    """Check the variants on the small cases, on the GPU or in the emulator. Return the names of those run."""
    xp = xp or default_namespace()
    variants, _ = runnable(experiment, xp)
    ran = [
        name for case in experiment.small for name in check_all(Problem(experiment, case, Data(xp)), variants)
    ]
    return list(dict.fromkeys(ran))
