"""The surroundings of a page: whether it measures or replays, and whether it draws."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from opperf import gpu
from opperf.errors import UserError
from opperf.measure import needs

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
