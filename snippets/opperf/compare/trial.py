"""Runs a user's experiment: small checks first, then times and diagnosis. One failure spares the rest."""

import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from types import ModuleType
from typing import Any

import numpy as np

from opperf.compare import awkward, diagnosis, evidence, fields, launches
from opperf.compare.loading import explain, is_users
from opperf.errors import EmulatorError, UserError, WrongResult
from opperf.kernel import Kernel
from opperf.measure import Case, Data, Experiment, Variant, environment, peers, runner, timing
from opperf.measure.problem import Problem
from opperf.measure.records import CaseRecord, Record

GPU_LIBRARIES = ("cupy", "torch", "triton")
GPU_LOST = "The fault left the GPU unusable for this process, so the run stopped there."


class _GpuLost(Exception):
    """A fault has left the CUDA context unusable for the rest of the process."""


def run(
    name: str,
    experiment: Experiment,
    progress: Callable[[str], object] = lambda line: None,
    xp: ModuleType | None = None,
    small: bool = True,
) -> Record:
    """The report as a record: times in its cases; checks, findings and notes in its data.

    `xp` is numpy to use the emulator even beside a GPU. Without `small`, only the timed cases are checked.
    """
    fields.check(experiment)
    trial = _Trial(_with_torch_functions_wrapped(experiment), progress, xp or runner.default_namespace())
    found = environment.describe((), on_gpu=trial.on_gpu)  # asked while the GPU is sure to answer
    ceiling, empty = timing.limits() if trial.on_gpu else (None, None)
    record = Record(name, "", runner.today(), found, timing.METHOD, ceiling, empty, data=trial.data)
    try:
        if small:
            trial.check_small()
        for case in experiment.cases if trial.on_gpu else ():
            trial.time(case, record)
        if "error" in trial.data and not any(state["passed"] for state in trial.variants.values()):
            raise UserError(trial.data["error"])  # there is nothing to report, as without a GPU
        trial.diagnose(record)
    except _GpuLost:
        trial.notes.append(GPU_LOST)
    found |= environment.versions(trial.on_gpu)
    return record


def _with_torch_functions_wrapped(experiment: Experiment) -> Experiment:
    variants = {str(name): given for name, given in experiment.variants.items()}  # as report.json names them
    for name, given in variants.items():
        if isinstance(given, Kernel) or type(given).__name__ in ("RawKernel", "JITFunction"):
            raise UserError(
                f"variant {name!r} is a bare kernel: give a function that launches it on the inputs"
            )
        if not (callable(given) or isinstance(given, Variant)):
            raise UserError(f"variant {name!r} is a {type(given).__name__}, which cannot be called")
        if str(getattr(given, "__module__", "")).partition(".")[0] == "torch":
            variants[name] = replace(peers.torch_variant(given), library=True)  # type: ignore[arg-type]
    return replace(experiment, variants=variants)


class _Trial:
    def __init__(self, experiment: Experiment, progress: Callable[[str], object], xp: ModuleType) -> None:
        self.experiment, self.progress, self.xp = experiment, progress, xp
        self.on_gpu = self.xp is not np
        self.standing, left_out = runner.runnable(experiment, self.xp)
        self.notes: list[str] = []
        self.launched: dict[tuple[str, str], list[evidence.Shape]] = {}
        self.variants: dict[str, dict[str, Any]] = {
            name: {
                "library": experiment.variant(name).library,
                "passed": 0,
                "awkward": 0,
                "refused": [],
                "findings": [],
            }
            for name in experiment.variants
        }
        for name, why in zip(
            (name for name in self.variants if name not in self.standing), left_out, strict=True
        ):
            self.variants[name]["skipped"] = why.removeprefix(f"{name} ")
        self.data: dict[str, Any] = {
            "variants": self.variants,
            "notes": self.notes,
            "command": None,
            "baseline": None,
        }

    @contextmanager
    def blaming(self, name: str, case: Case, may_refuse: bool = False) -> Iterator[None]:
        """Note an error against the variant, which then takes no further part."""
        try:
            yield
        except (Exception, SystemExit) as error:
            if self.on_gpu and isinstance(error, runner.out_of_memory()):
                raise
            own = is_users(traceback.extract_tb(error.__traceback__)[-1].filename)
            if may_refuse and own and type(error) is ValueError:
                self.variants[name]["refused"].append(f"{case.label}: {error}")
                return
            del self.standing[name]
            if not self.on_gpu and _wants_gpu(error):
                self.variants[name]["skipped"] = f"cannot run in the emulator: {explain(error)}"
                return
            self.variants[name]["error"] = f"on {case.label}: {explain(error)}"
            if self.on_gpu:
                try:
                    self.xp.cuda.runtime.deviceSynchronize()
                except self.xp.cuda.runtime.CUDARuntimeError:
                    raise _GpuLost from None

    def applying(self, case: Case) -> list[tuple[str, Variant]]:
        return [(name, variant) for name, variant in self.standing.items() if variant.applies(case)]

    def problem(self, case: Case, unaligned: bool = False) -> Problem:
        try:
            return Problem(self.experiment, case, Data(self.xp), awkward.shifted if unaligned else None)
        except runner.out_of_memory():
            raise
        except (Exception, SystemExit) as error:
            raise UserError(f"the inputs or the reference fail on {case.label}: {explain(error)}") from None

    def check_small(self) -> None:
        derived, unmade = awkward.cases(self.experiment), []
        for case, unaligned in [*((case, False) for case in self.experiment.small), *derived]:
            self.progress(f"checking {case.label}")
            own = case in self.experiment.small
            try:
                problem = self.problem(case, unaligned)
            except UserError as error:
                if own:
                    raise
                unmade.append(str(error))
                continue
            for name, variant in self.applying(case):
                if own or not variant.library:  # the awkward cases are for the user's code
                    with self.blaming(name, case, may_refuse=not own):
                        self.check(name, variant, problem)
                        self.variants[name]["awkward"] += not own
        if len(unmade) == len(derived) and not (self.experiment.small or self.on_gpu):
            raise UserError(unmade[0])
        if unmade:
            self.notes.append(f"{len(unmade)} of {len(derived)} awkward cases could not be made: {unmade[0]}")

    def check(self, name: str, variant: Variant, problem: Problem) -> tuple[Callable[[], Any], float]:
        kept = [array.copy() for array in problem.arrays]
        try:
            checked = problem.check(variant)
            if not all(map(_same_bytes, problem.arrays, kept)):
                raise WrongResult(
                    "it changes its inputs, so it cannot be run twice; write into `out` instead"
                )
        except (WrongResult, ValueError, TypeError):
            for array, values in zip(problem.arrays, kept, strict=True):
                array[...] = values  # the next variant must not be blamed for this one
            raise
        self.variants[name]["passed"] += 1
        return checked

    def time(self, case: Case, record: Record) -> None:
        self.progress(f"timing {case.label}")
        try:
            if timed := self.timed(case):
                record.cases.append(timed)
        except runner.out_of_memory():
            self.notes.append(f"{case.label} was left out: it needs more memory than this GPU has free.")
        except UserError as error:
            self.data["error"] = str(error)
        runner.release_memory()

    def timed(self, case: Case) -> CaseRecord | None:
        problem, checked = self.problem(case), {}
        for name, variant in self.applying(case):
            with self.blaming(name, case):
                call, error = self.check(name, variant, problem)
                self.launched[name, case.label] = list(map(evidence.Shape.of, launches.capture(call)))
                self.xp.cuda.runtime.deviceSynchronize()
                checked[name] = call, error
        return runner.time_case(self.experiment, problem, checked, timing.ROUNDS) if checked else None

    def diagnose(self, record: Record) -> None:
        for name, variant in self.standing.items():
            if variant.library:
                continue
            self.progress(f"diagnosing {name}")
            found = {}
            for case, times in self.to_diagnose(name, record):
                shapes = self.launched.get((name, case.label))
                seen = evidence.Evidence(self.experiment, variant, case, self.xp, shapes)
                for finding in diagnosis.diagnose(seen, times):
                    found[finding.kind] = asdict(finding) | {"case": case.label}
                self.notes += [note for note in dict.fromkeys(seen.notes) if note not in self.notes]
            self.variants[name]["findings"] = list(found.values())

    def to_diagnose(self, name: str, record: Record) -> list[tuple[Case, diagnosis.Times | None]]:
        """The variant's timed cases, the largest last so that it has the last word; else its last case."""
        cases = {case.label: case for case in self.experiment.cases if self.standing[name].applies(case)}
        if not self.on_gpu:
            return [(case, None) for case in list(cases.values())[-1:]]
        timed = sorted((case for case in record.cases if name in case.results), key=lambda case: case.bytes)
        return [(cases[case.label], diagnosis.Times.of(record, name, case)) for case in timed]


def _same_bytes(a: Any, b: Any) -> bool:
    return bool((a.ravel().view(np.uint8) == b.ravel().view(np.uint8)).all())


def _wants_gpu(error: BaseException) -> bool:
    """Whether an error, on a machine without a GPU, comes from a library that needs one."""
    if isinstance(error, ImportError):
        return str(error.name).startswith(GPU_LIBRARIES)
    files = [frame.filename for frame in traceback.extract_tb(error.__traceback__)]
    return isinstance(error, EmulatorError) or any(
        f"/{library}" in f"/{file}" and not is_users(file) for file in files for library in GPU_LIBRARIES
    )
