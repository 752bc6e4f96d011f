"""What the front page and the scoreboard say of their records."""

from statistics import median

from opperf import ops
from opperf.measure.peers import COMPILED, EAGER, OURS
from opperf.measure.records import Record
from opperf_lessons import checks
from opperf_lessons.checks import Said
from opperf_lessons.scoreboard import proof, sample_summary, summary

OPERATOR_COUNT = len(ops.__all__)
RANDOM_CASES = proof.CALLS * OPERATOR_COUNT


def vectors_reach_the_ceiling(width: Record) -> bool:
    return width.share("one element", "float16") < 0.9 and width.share("16 bytes", "float16") >= 0.97


def headline(*board: Record) -> Said:
    return summary.headline(board), summary.mean_ratio(board) >= summary.LEAST_MEAN_RATIO


def mean_beside_its_target(*board: Record) -> Said:
    excess = summary.mean_ratio(board) / summary.MEAN_RATIO - 1
    return f"{abs(excess):.1%} {'under' if excess < 0 else 'over'} its target", abs(excess) < 0.02


def sample_headline(*sample: Record) -> Said:
    return sample_summary.headline(sample), summary.mean_ratio(sample) >= sample_summary.MEAN_RATIO


def typical_call(*sample: Record) -> Said:
    """True if the middle call is nearer to level than the mean is."""
    rows = summary.rows(sample)
    words, middle = [row.word for row in rows], median(row.verdict.ratio for row in rows)
    counts = ", ".join(f"{word} on {words.count(word)}" for word in ("faster", "level", "slower"))
    return f"{counts}, and the median call is at {middle:.2f}×", middle < (1 + summary.mean(rows)) / 2


def without_the_best_operator(*sample: Record) -> Said:
    best = max(sample, key=lambda record: summary.mean_ratio([record]))
    rest = summary.mean_ratio([record for record in sample if record is not best])
    words = f"Without {summary.rows([best])[0].operator}, which gains most, the mean is {rest:.2f}×."
    return words, rest >= sample_summary.MEAN_RATIO


def linear_costs_less_than_eager(*sample: Record) -> bool:
    ((ours, eager),) = (sample_summary.host_us(record) for record in sample if record.name == "random_linear")
    return ours < eager


def ahead_at_every_size(*sample: Record) -> bool:
    return all(summary.mean(rows) > 1.03 for rows in sample_summary.by_size(sample).values())


def copying_operators_are_level(*sample: Record) -> bool:
    plain = [
        record for record in sample if record.name in ("random_add", "random_bias_act", "random_index_sample")
    ]
    return len(plain) == 3 and all(
        checks.close(1, summary.mean_ratio([record]), within=0.07) for record in plain
    )


def mostly_faster(*board: Record) -> bool:
    words = [row.word for row in summary.rows(board)]
    return words.count("faster") > len(words) / 2


def level_or_ahead(*sweeps: Record) -> Said:
    """True if that is most of the shapes, by a wide margin."""
    words = [row.word for row in summary.rows(sweeps)]
    held = len(words) - words.count("slower")
    return f"{held} of the {len(words)} shapes", held > 0.75 * len(words)


def empty_kernel(record: Record) -> str:
    return f"{record.empty_us:.1f} µs"


def every_kernel_earns_its_place(kernels: Record) -> bool:
    without = [name for name in kernels.variants if name != OURS]
    return all(max(checks.speedups(kernels, OURS, name)) > 1.1 for name in without)


def ahead_on_every_plane(sweep: Record) -> bool:
    return all(checks.faster(sweep, OURS, EAGER, case) for case in checks.cases(sweep, {"layout": "NCHW"}))


def host_under_compiled(*board: Record) -> bool:
    rows = [row for row in summary.rows(board) if COMPILED in row.case.results]
    return bool(rows) and all(row.host_us < row.record.host(COMPILED, row.case) for row in rows)


def eager_mostly_cheapest(*board: Record) -> bool:
    rows = summary.rows(board)
    cheapest = [min(row.case.results, key=lambda name: row.record.host(name, row.case)) for row in rows]
    return cheapest.count(EAGER) > len(rows) / 2
