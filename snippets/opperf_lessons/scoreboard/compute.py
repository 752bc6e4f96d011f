"""The compute-bound operators' tables, targets and claims."""

import math
from collections.abc import Iterator
from statistics import geometric_mean

from opperf.measure.peers import OURS
from opperf.measure.records import Record
from opperf.page import units
from opperf_lessons import roofline
from opperf_lessons.checks import Said
from opperf_lessons.scoreboard.attention import CUDNN, FLASH
from opperf_lessons.scoreboard.matmul import CUBLAS
from opperf_lessons.scoreboard.summary import line

NAMES = ("compute_matmul", "compute_matmul_float32", "compute_attention", "compute_decoding")
MATMUL_HEADER = ["Case", "Speed ÷ cuBLAS's", OURS, CUBLAS]
ATTENTION_HEADER = ["Case", "Speed ÷ cuDNN's", OURS, CUDNN, FLASH]
DECODING_HEADER = ["Case", "Share of the ceiling", OURS, CUDNN, FLASH]
TARGET_HEADER = ["Target", "Measured", "Result", "Goal"]
SAMPLE_HEADER = ["cuBLAS's time", "Products", "Geometric mean", "Lowest", "Under 0.85×"]
DURATIONS = {"Under 20 µs": (0, 20), "20 µs or more": (20, math.inf), "All": (0, math.inf)}


def ratios(record: Record, peer: str) -> dict[str, float]:
    return {case.label: record.speedup(OURS, peer, case) for case in record.cases}


def mean(record: Record, peer: str) -> float:
    return geometric_mean(ratios(record, peer).values())


def rate_rows(*records: Record) -> Iterator[list[str]]:
    """In TFLOP/s."""
    for record in records:
        names = [OURS, CUBLAS] if CUBLAS in record.variants else [OURS, CUDNN, FLASH]
        for label, ratio in ratios(record, names[1]).items():
            yield [label, f"{ratio:.2f}×", *(f"{roofline.tflops(record, name, label):.0f}" for name in names)]


def sample_rows(sample: Record) -> Iterator[list[str]]:
    of_all = ratios(sample, CUBLAS)
    for name, (least, most) in DURATIONS.items():
        if some := [ratio for label, ratio in of_all.items() if least <= sample.time(CUBLAS, label) < most]:
            behind = sum(ratio < 0.85 for ratio in some)
            yield [name, str(len(some)), f"{geometric_mean(some):.2f}×", f"{min(some):.2f}×", str(behind)]


def sample_headline(sample: Record) -> Said:
    found, average = ratios(sample, CUBLAS), mean(sample, CUBLAS)
    words = (
        f"On {len(found)} products of 16-bit matrices drawn at random, our matmul is behind cuBLAS: "
        f"the mean is {average:.2f}×, and the worst {min(found.values()):.2f}×."
    )
    return words, average < 1


def decoding_rows(record: Record) -> Iterator[list[str]]:
    """In µs."""
    for case in record.cases:
        times = (f"{record.time(name, case):.1f}" for name in (OURS, CUDNN, FLASH))
        yield [case.label, units.percent(record.share(OURS, case)), *times]


def target_rows(halves: Record, singles: Record, attention: Record, decoding: Record) -> list[list[str]]:
    def of_mean(words: str, measured: float, least: float, goal: float) -> list[str]:
        target = line(
            f"{words}: a mean of {least:.2f}×", f"{measured:.3f}×", ["the mean"] * (measured < least)
        )
        return [*target, f"{goal:.2f}×: {'met' if measured >= goal else 'missed'}"]

    def of_each(words: str, measured: dict[str, float], least: float) -> list[str]:
        misses = [label for label, ratio in measured.items() if ratio < least]
        return [*line(words, f"lowest {min(measured.values()):.2f}×", misses), "–"]

    shares = {case.label: decoding.share(OURS, case) for case in decoding.cases}
    lowest, slow = min(shares.values()), [label for label, share in shares.items() if share < 0.85]
    return [
        of_mean("16-bit matmul against cuBLAS", mean(halves, CUBLAS), 0.97, 1.05),
        of_each("16-bit matmul: no case under 0.85×", ratios(halves, CUBLAS), 0.85),
        of_mean("float32 matmul against cuBLAS", mean(singles, CUBLAS), 0.90, 1.0),
        of_mean("Attention against cuDNN", mean(attention, CUDNN), 0.90, 1.0),
        of_each("Attention: every case ahead of FlashAttention-2", ratios(attention, FLASH), 1),
        [
            *line("Decoding: 85% of the ceiling", f"lowest {lowest:.0%}", slow),
            f"95%: {'met' if lowest >= 0.95 else 'missed'}",
        ],
    ]


def headline(halves: Record, singles: Record, attention: Record, decoding: Record) -> Said:
    means = mean(halves, CUBLAS), mean(singles, CUBLAS), mean(attention, CUDNN)
    words = (
        "On chosen cases, as geometric means, our matmul runs at {:.2f}× the speed of cuBLAS in 16 bits "
        "and {:.2f}× in float32, and our attention at {:.2f}× the speed of cuDNN."
    )
    return words.format(*means), means[0] >= 0.97 and min(means) >= 0.90
