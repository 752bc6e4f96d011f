"""What the Method page says of its records, and the rows of its tables."""

import math
from typing import Any

import numpy as np

from opperf.measure import Tolerance, stats
from opperf.measure.records import Record
from opperf.page import units
from opperf_lessons.checks import Said
from opperf_lessons.emulator_check import agreement

LEAST_NOISE = units.percent(stats.LEAST_NOISE)
MOST_TRIALS = 0.95  # the share of the trials in which a verdict must be right
CLOCK_HEADER = ["Copy of", "Events (µs)", "Nsight Compute (µs)", "Difference (µs)"]
EVICTION_HEADER = ["Elements", "Floor", "After reading", "After writing", "After reading, with write-back"]


def allowed_in_example(dtype: str) -> str:
    """For a sum of 4,096 values that comes to 100, where the typical sum is 64."""
    return f"{Tolerance(reduction=4096).allowed(np.float64(100), 64, np.dtype(dtype)):.3f}"


def clock_rows(timer: Record) -> list[list[str]]:
    def cells(mebibytes: int, events_us: float, nsight_us: float) -> list[str]:
        return [f"{mebibytes:,} MiB", *(f"{us:,.1f}" for us in (events_us, nsight_us, events_us - nsight_us))]

    return [cells(**row) for row in timer.data["rows"]]


def clocks_agree(timer: Record) -> Said:
    """The largest gap, which holds if each is under 2 µs and a hundredth of the time."""
    gaps = [(abs(row["events_us"] - row["nsight_us"]), row["nsight_us"]) for row in timer.data["rows"]]
    return units.duration(max(gaps)[0]), all(gap < 2 + 0.01 * time for gap, time in gaps)


def empty_kernel(timer: Record) -> str:
    return units.duration(timer.data["empty_us"])


def _floor(evictions: Record, row: dict[str, Any]) -> float:
    return row["bytes"] / evictions.data["ceiling_gbs"] / 1000


def _beyond_l2(evictions: Record) -> list[dict[str, Any]]:
    return [row for row in evictions.data["rows"] if row["bytes"] > evictions.data["l2_bytes"]]


def eviction_rows(evictions: Record) -> list[list[str]]:
    def cells(row: dict[str, Any]) -> list[str]:
        times = _floor(evictions, row), row["reading_us"], row["writing_us"], row["settled_us"]
        return [units.count(row["n"]), *(f"{time:,.1f}" for time in times)]

    return list(map(cells, evictions.data["rows"]))


def writing_adds_time(evictions: Record) -> Said:
    """The range of the gaps on the adds that outgrow L2. Each is real, and none twice another."""
    gaps = [row["writing_us"] - row["reading_us"] for row in _beyond_l2(evictions)]
    words = " to ".join(dict.fromkeys(units.duration(pick(gaps)) for pick in (min, max)))
    return words, min(gaps) > 1 and max(gaps) < 2 * min(gaps)


def write_back_matches_writing(evictions: Record) -> Said:
    """It is a difference of two medians, so it must only lie nearer to that time than to the other."""
    rows = _beyond_l2(evictions)
    gaps = [abs(row["settled_us"] - row["writing_us"]) for row in rows]
    nearer = all(
        gap < (row["writing_us"] - row["reading_us"]) / 2 for gap, row in zip(gaps, rows, strict=True)
    )
    furthest = max(gap / row["writing_us"] for gap, row in zip(gaps, rows, strict=True))
    return f"within {math.ceil(100 * furthest)}%", nearer


def share_with_write_back(evictions: Record) -> Said:
    """On the smallest add that outgrows L2: over the ceiling as timed, and lower with its write-back."""
    row = _beyond_l2(evictions)[0]
    timed, settled = (_floor(evictions, row) / row[key] for key in ("reading_us", "settled_us"))
    words = (
        f"{units.percent(timed)} of the ceiling as timed, and {units.percent(settled)} with its write-back"
    )
    return words, timed > 1 and settled < timed


def reading_beats_copying(evictions: Record) -> Said:
    share = evictions.data["read_gbs"] / evictions.data["ceiling_gbs"]
    return units.percent(share), share > 1.01


def trial_count(trials: Record) -> int:
    return trials.data["trials"]


def level_with_itself(trials: Record) -> Said:
    count = trials.data["itself"].get("too close to call", 0)
    return str(count), count >= MOST_TRIALS * trial_count(trials)


def planted_found(trials: Record) -> Said:
    count = trials.data["planted"].get("slower", 0)
    return str(count), count >= MOST_TRIALS * trial_count(trials)


def equal_counts(emulated: Record, counted: Record) -> Said:
    words = f"{len(agreement.agreeing(emulated, counted))} of the {len(emulated.data)}"
    return words, agreement.agrees(emulated, counted)
