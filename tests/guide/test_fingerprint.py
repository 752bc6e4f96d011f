"""A fingerprint changes with what is measured, and with nothing else."""

import re

import pytest

from opperf.guide import catalog, lesson_source
from opperf.measure import timing


def fingerprint(**options):
    return catalog.find("doubling").fingerprint(**options)


@pytest.mark.parametrize(
    ("file", "old", "new"),
    [
        ("step.py", "FACTOR * x", "FACTOR + x"),
        ("step.py", "BLOCK = 32", "BLOCK = 64"),
        ("step.py", "-DUNUSED=1", "--use_fast_math"),
        ("step.py", "(1, BLOCK,", "(2, BLOCK,"),
        ("shared.cuh", "FACTOR 2", "FACTOR 3"),
        ("experiments.py", "n=32", "n=33"),
        ("step.py", "def twice(x, out)", "def twice(out, x)"),
        ("step.py", 'out):\n    "', 'result):\n    out = result\n    "'),
        ("step.py", "from opperf import Kernel", ""),
        ("experiments.py", "lambda data, n: (data.normal(n),)", "lambda data, m: (data.normal(m),)"),
        ("experiments.py", "2 * x", "x + x"),
    ],
)
def test_code_changes_it(trial, file, old, new):
    before = fingerprint()
    trial.edit(file, old, new)
    assert fingerprint() != before


@pytest.mark.parametrize(
    ("file", "old", "new"),
    [
        (
            "step.py",
            "{ out[threadIdx.x] = FACTOR * x",
            "{  // twice\n  out[ threadIdx.x ] =\n /* c */ FACTOR*x",
        ),
        ("step.py", "Doubles x.", "Other words."),
        ("step.py", "wrong size", "other words"),
        ("step.py", "def twice(x, out):", "def twice(\n    x: object, out: object  # why\n) -> None:"),
        ("step.py", "BLOCK = 32", "BLOCK = 32\nUNUSED = 1"),
        ("step.py", "\n", "\r\n"),
        ("step.py", "# opperf_lessons", "\ufeff# opperf_lessons"),
        ("shared.cuh", "// doubles", "// other words"),
        ("step.py", "BLOCK", "THREADS"),
        ("step.py", "BLOCK = 32", 'BLOCK = 32\nif __name__ == "__main__":\n    print(BLOCK)'),
        ("experiments.py", "lambda x: 2 * x", "lambda value: 2 * value"),
        ("experiments.py", '"value": 1', '"value": 3'),
    ],
)
def test_prose_formatting_and_neighbours_do_not(trial, file, old, new):
    before = fingerprint()
    trial.edit(file, old, new)
    assert fingerprint() == before


def read_through(monkeypatch, text):
    """Every file counts as edited, to what `text` makes of it."""
    monkeypatch.setattr(lesson_source, "text", text)
    monkeypatch.setattr(lesson_source, "is_edited", lambda: True)


def with_library_edit(monkeypatch, name, folder, old, new):
    """An entry's fingerprint, before and after a regular expression is replaced in the library."""
    entry, text, changed = catalog.find(name), lesson_source.text, []

    def edited(path, edits):
        code, count = re.subn(old, new, text(path, edits)) if folder in path.parts else (text(path, edits), 0)
        changed.append(count)
        return code

    before = entry.fingerprint()
    read_through(monkeypatch, edited)
    after = entry.fingerprint()
    assert any(changed), f"nothing in {folder} matches {old}"
    return before, after


@pytest.mark.parametrize(
    ("name", "folder", "old", "new"),
    [
        ("scoreboard_add", "measure", r"torch\.compile\(function.*", "function"),
        ("vector_width", "compiler", r"c\+\+17", "c++20"),
        ("vector_width", "kernel", r"maxsize=256", "maxsize=0"),
        ("scoreboard_add", "kernel", r"launchKernel", "launchOther"),
        ("scoreboard_softmax", "launch", r'found\["multiProcessorCount"\]', "64"),
        ("vector_width", "measure", r"5 \* device\.l2_bytes", "0"),
        ("vector_width", "measure", r"standard_normal", "random"),
        ("vector_accesses", "emulator", r"SECTOR_BYTES = 32", "SECTOR_BYTES = 64"),
        ("everyday_shapes", "_copy", r"TINY = 2", "TINY = 3"),  # it takes operators from `ops` by name
    ],
)
def test_peers_options_launches_the_device_and_the_timer_change_it(monkeypatch, name, folder, old, new):
    before, after = with_library_edit(monkeypatch, name, folder, old, new)
    assert before != after


@pytest.mark.parametrize(
    ("folder", "old", "new"),
    [
        ("planner.py", r"\btotal\b", "amount"),
        ("launch", r"\bwhich\b", "wanted"),
        ("launch", r"\b_round_up\b", "_rounded"),
        ("launch", r"sm_count=108", "sm_count=109"),
        ("kernel", r"<Kernel ", "<A kernel "),
    ],
)
def test_a_renaming_or_another_gpus_profile_does_not(monkeypatch, folder, old, new):
    before, after = with_library_edit(monkeypatch, "scoreboard_softmax", folder, old, new)
    assert before == after


def test_a_keyword_follows_its_parameter(trial):
    trial.edit("step.py", "BLOCK = 32", "def less(a, b):\n    return a - b\nBLOCK = less(a=64, b=32)")
    before = fingerprint()
    trial.edit(
        "step.py", "(a, b):\n    return a - b\nBLOCK = less(a=", "(c, b):\n    return c - b\nBLOCK = less(c="
    )
    assert fingerprint() == before
    trial.edit("step.py", "(c, b):\n    return c - b", "(b, c):\n    return b - c")
    assert fingerprint() != before


def test_timing_method_changes_it(trial, monkeypatch):
    before = fingerprint()
    monkeypatch.setattr(timing, "METHOD", timing.METHOD + 1)
    assert fingerprint() != before


def test_edited_cell_changes_it_and_what_runs(trial):
    before = fingerprint()
    source = (trial.topic / "step.py").read_text().replace("BLOCK = 32", "BLOCK = 64")
    lesson_source.override("opperf_lessons/trial/step.py", source)
    assert fingerprint(edits=False) == before != fingerprint()
    assert catalog.find("doubling").build().variants["twice"].__globals__["BLOCK"] == 64


def test_a_recorded_report_follows_the_code_that_wrote_it(monkeypatch):
    report, unrelated = catalog.find("rms_norm_report"), catalog.find("rms_norm_steps")
    before = report.fingerprint(), unrelated.fingerprint()
    text = lesson_source.text

    def with_another_threshold(path, edits):
        return text(path, edits).replace("CEILING_SHARE = ", "CEILING_SHARE = 0.01 + ")

    read_through(monkeypatch, with_another_threshold)
    assert report.fingerprint() != before[0]
    assert unrelated.fingerprint() == before[1]


@pytest.mark.parametrize("folder", ["vectorization", "_softmax"])
def test_the_diagnosis_trial_follows_the_kernels_that_it_tries(monkeypatch, folder):
    entry, text = catalog.find("diagnosis_on_the_guide"), lesson_source.text
    before = entry.fingerprint()

    def with_other_code(path, edits):
        return text(path, edits).replace("Kernel(", "Kernel(0, " if folder in path.parts else "Kernel(")

    read_through(monkeypatch, with_other_code)
    assert entry.fingerprint() != before


def test_it_is_remembered_until_a_source_changes_or_the_cache_is_damaged(
    trial, tmp_path_factory, monkeypatch
):
    cache, walks, walk = tmp_path_factory.mktemp("cache"), [], catalog.fingerprint
    monkeypatch.setenv("OPPERF_CACHE_DIR", str(cache))
    monkeypatch.setattr(catalog, "fingerprint", lambda *args, **more: walks.append(1) or walk(*args, **more))
    first = fingerprint()
    assert (fingerprint(), len(walks)) == (first, 1)
    (file,) = cache.glob("fingerprints/*")
    file.write_bytes(file.read_bytes()[:-5] + b"\xff\n")
    assert (fingerprint(), fingerprint(), len(walks)) == (first, first, 2)
    trial.edit("shared.cuh", "FACTOR 2", "FACTOR 3")
    assert fingerprint() != first
