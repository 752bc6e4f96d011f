"""The surroundings of a page: whether it measures or replays, and which lessons its reader has edited."""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from opperf import gpu, guide
from opperf.errors import UserError
from opperf.measure import lesson_source, needs

MODE = "OPPERF_MODE"
BUILD_FOLDER = "OPPERF_BUILD_FOLDER"  # set by a build, whose pages share their measurements through it

_prose_only = ContextVar("prose_only", default=False)


def is_live() -> bool:
    mode = os.environ.get(MODE) or "auto"
    if mode not in ("auto", "live", "recorded"):
        raise UserError(f"{MODE} is {mode!r}. It must be auto, live or recorded.")
    if mode == "recorded" or _prose_only.get() or (mode == "auto" and not gpu.present()):
        return False
    if lacking := needs.missing(("gpu",)):
        raise UserError(f"Measuring live {lacking[0]}. To use the stored records, set {MODE}=recorded.")
    return True


def build_folder() -> Path | None:
    folder = os.environ.get(BUILD_FOLDER)
    return Path(folder) if folder else None


@contextmanager
def prose_only() -> Iterator[None]:
    """Within this, results come from records and nothing is drawn."""
    token = _prose_only.set(True)
    try:
        yield
    finally:
        _prose_only.reset(token)


def draws() -> bool:
    return not _prose_only.get()


def lesson_path(cell: str) -> str | None:
    """The lesson that a cell holds, as a comment on a line of its own names it."""
    match = re.search(r"(?m)^[ \t]*# (lessons/\w+/\w+\.py)[ \t]*\r?\n", cell)
    return match[1] if match and (guide.LESSONS.parent / match[1]).is_file() else None


def apply_edits() -> dict[str, str]:
    """Make each lesson cell, as last run in this notebook, stand in for its file. Return those cells."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    history = shell.history_manager.input_hist_raw if shell is not None and draws() else []
    cells = {path: cell.strip() + "\n" for cell in history if (path := lesson_path(cell))}
    for path, text in cells.items():
        lesson_source.override(path, text)
    return cells
