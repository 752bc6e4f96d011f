"""The scoreboard's figures and tables. Each takes one record for each operator."""

from collections.abc import Callable, Iterator
from statistics import geometric_mean
from typing import Any

from opperf.measure import stats
from opperf.measure.peers import COMPILED, EAGER, OURS
from opperf.measure.records import Record
from opperf.page import Link, palette, units
from opperf_lessons.scoreboard import links, sample_summary, summary
from opperf_lessons.scoreboard.summary import Row

VERDICT_COLOURS = {"faster": palette.BLUE, "level": palette.GREY, "slower": palette.RED}
CASE_HEADER = ["Case", "Speed ÷ best peer's", "Floor", OURS, *summary.PEERS]
EVERYDAY_HEADER = [*CASE_HEADER[:2], OURS, *summary.PEERS, "Host time: opperf / eager"]
ABLATION_HEADER = ["Group norm", "Shapes over 5% slower", "Time, as a geometric mean", "Time, at worst"]
OPERATOR_HEADER = ["Operator", "All sizes", *sample_summary.CLASSES, "Host time in µs: opperf / eager"]
LOSS_HEADER = ["Shape", "Speed ÷ best peer's", OURS, "Best peer"]
SAMPLE_HEADER = ["Case", "Variant", "Median", "Samples, in the order taken"]


def _label_rows(ax: Any, labels: list[str], size: float = 9) -> None:
    ax.set_yticks(range(len(labels)), labels, fontsize=size)
    ax.set_ylim(len(labels) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)
    ax.grid(axis="y", visible=False)


def _url(row: Row, value: str) -> str:
    """A mark leads to its case's samples, and names the case under the pointer."""
    return f"{links.samples(row).href} {row.label}: {value}"


def _key_of_verdicts(ax: Any) -> None:
    for word, colour in VERDICT_COLOURS.items():
        ax.scatter([], [], s=24, color=colour, label=word)
    ax.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=4, handletextpad=0.3, borderaxespad=0.1)


def against_best_peer(ax: Any, *records: Record) -> None:
    """A bar for each case, from parity with the best peer."""
    board = summary.rows(records)
    ratios = [row.verdict.ratio for row in board]
    for place, (row, ratio) in enumerate(zip(board, ratios, strict=True)):
        words = f"{ratio:.2f}×"
        url = _url(row, words)
        ax.barh(place, ratio - 1, left=1, height=0.7, color=VERDICT_COLOURS[row.word], url=url)
        low, high = (
            row.time(row.best_peer) / time for time in stats.spread(row.record.samples(OURS, row.case))
        )
        ax.plot([low, high], [place, place], color=palette.INK, linewidth=0.8)
        ax.text(max(low, 1) + 0.03, place, words, va="center", fontsize=8, url=url)
    ax.axvline(1, color=palette.INK, linewidth=1)
    _label_rows(ax, [row.label for row in board], size=8)
    ax.set_xlim(min(0.9, min(ratios) - 0.05), max(ratios) + 0.4)
    ax.set_xlabel("opperf's speed ÷ best peer's")
    _key_of_verdicts(ax)


def _placed(ax: Any, records: tuple[Record, ...]) -> list[tuple[int, Row]]:
    """Give each operator that could run a line of the chart, and return each case with its line."""
    timed = [rows for record in records if (rows := summary.rows([record]))]
    _label_rows(ax, [links.origin_of(rows[0]).words for rows in timed])
    return [(place, row) for place, rows in enumerate(timed) for row in rows]


def _dots(
    ax: Any, points: list[tuple[float, float, Row]], write: Callable[[float], str], **style: Any
) -> None:
    across, down, _ = zip(*points, strict=True)
    urls = [_url(row, write(value)) for value, _, row in points]
    ax.scatter(across, down, s=22, alpha=0.8, urls=urls, zorder=3, **style)


def against_size(ax: Any, *sample: Record) -> None:
    """A dot for each call, and a line at the mean of each class of size."""
    points = [(row.case.bytes, row.verdict.ratio, row) for row in summary.rows(sample)]
    urls = [_url(row, units.ratio(ratio)) for _, ratio, row in points]
    sizes, ratios, rows = zip(*points, strict=True)
    ax.scatter(
        sizes, ratios, s=16, alpha=0.8, urls=urls, zorder=3, color=[VERDICT_COLOURS[row.word] for row in rows]
    )
    for place, (name, some) in enumerate(sample_summary.by_size(sample).items()):
        low, high = sample_summary.CLASSES[name]
        span, mean = (max(low, 2**12), min(high, 2**30)), summary.mean(some)
        ax.plot(
            span,
            [mean, mean],
            color=palette.ORANGE,
            linewidth=2,
            label=None if place else "mean of the class",
        )
    ax.axhline(1, color=palette.INK, linewidth=1)
    ax.set_xscale("log", base=2)
    ax.set_yscale("log", base=2)
    ax.set_xticks([2**12, 2**18, 2**24, 2**30], ["4 KB", "256 KB", "16 MB", "1 GB"])
    ticks = [
        tick for tick in (0.5, 0.75, 1, 1.5, 2, 3, 5, 10, 20) if min(ratios) / 1.2 < tick < max(ratios) * 1.2
    ]
    ax.set_yticks(ticks, [f"{tick}×" for tick in ticks])
    ax.minorticks_off()
    ax.set_xlabel("Bytes that the call must move; a dot is a call")
    ax.set_ylabel("opperf's speed ÷ the best library's")
    _key_of_verdicts(ax)


def sweeps(ax: Any, *records: Record) -> None:
    """A line of dots for each operator, with the shapes of the first and the last written above it."""
    points = [(row.verdict.ratio, float(place), row) for place, row in _placed(ax, records)]
    _dots(ax, points, units.ratio, color=[VERDICT_COLOURS[row.word] for *_, row in points])
    ax.axvline(1, color=palette.INK, linewidth=1)
    ax.grid(axis="y", visible=True)
    _key_of_verdicts(ax)
    ax.set_xscale("log", base=2)
    ax.set_xlabel("opperf's speed ÷ the better of PyTorch eager's and CuPy's; a dot is a shape")
    timed = [rows for record in records if (rows := summary.rows([record]))]
    for place, rows in enumerate(timed):
        ordered = sorted(rows, key=lambda row: row.verdict.ratio)
        for row, word, height in ((ordered[0], "lowest", -0.5), (ordered[-1], "highest", -0.24)):
            text = f"{word}, {units.ratio(row.verdict.ratio)}: {row.shape}"
            style = {"ha": "right", "va": "center", "fontsize": 8, "color": palette.MUTED}
            ax.text(1, place + height, text, transform=ax.get_yaxis_transform(), **style)
    ax.set_ylim(len(timed) - 0.7, -0.7)


def host_times(ax: Any, *records: Record) -> None:
    placed = _placed(ax, records)
    names = [name for name in (OURS, EAGER, COMPILED) if any(name in row.case.results for _, row in placed)]
    for offset, (name, colour) in enumerate(palette.colours(names).items()):
        shift = 0.22 * (offset - (len(names) - 1) / 2)
        points = [
            (row.record.host(name, row.case), place + shift, row)
            for place, row in placed
            if name in row.case.results
        ]
        _dots(ax, points, units.duration, color=colour, marker="osD"[offset], label=name)
    ax.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=3, frameon=False)
    ax.axvline(sample_summary.MOST_HOST_US, color=palette.INK, linewidth=1, linestyle=(0, (3, 2)))
    ax.set_xlim(left=0)
    ax.set_xlabel("Host time of a warm call (µs); the line is the target")


def target_rows(*records: Record) -> list[list[str]]:
    return summary.targets(records)


def sample_target_rows(*sample: Record) -> list[list[str]]:
    return sample_summary.targets(sample)


def operator_rows(*sample: Record) -> Iterator[list[str]]:
    for record in sample:
        rows, sizes = summary.rows([record]), sample_summary.by_size([record])
        means = [
            units.ratio(summary.mean(sizes[name])) if name in sizes else "–"
            for name in sample_summary.CLASSES
        ]
        hosts = " / ".join(f"{time:.1f}" for time in sample_summary.host_us(record))
        yield [rows[0].operator, units.ratio(summary.mean(rows)), *means, hosts]


def behind_rows(*sample: Record) -> list[list[object]]:
    return _losses([row for row in summary.rows(sample) if not sample_summary.keeps_up(row)])


def case_rows(*records: Record, peers: tuple[str, ...] = summary.PEERS) -> Iterator[list[object]]:
    for row in summary.rows(records):
        times = [f"{row.time(name):,.1f}" if name in row.case.results else "–" for name in (OURS, *peers)]
        verdict, floor = f"{row.verdict.ratio:.2f}×, {row.word}", f"{row.record.floor(row.case):,.1f}"
        yield [[links.samples(row), *links.code_and_chapter(row)], verdict, floor, *times]


def everyday_rows(everyday: Record) -> Iterator[list[str]]:
    for row in summary.rows([everyday]):
        times = [
            f"{row.time(name):,.1f}" if name in row.case.results else "–" for name in (OURS, *summary.PEERS)
        ]
        hosts = [f"{everyday.host(name, row.case):.1f}" for name in (OURS, EAGER)]
        yield [row.case.label, f"{row.verdict.ratio:.2f}×, {row.word}", *times, " / ".join(hosts)]


def ablation_rows(kernels: Record) -> Iterator[list[str]]:
    """For each variant of group norm, its times over the whole operator's."""
    for name in kernels.variants:
        if name != OURS:
            costs = [kernels.speedup(OURS, name, case) for case in kernels.cases]
            hurt = sum(cost > 1.05 for cost in costs)
            yield [name, f"{hurt} of {len(costs)}", f"{geometric_mean(costs):.2f}×", f"{max(costs):.2f}×"]


def loss_rows(*records: Record) -> list[list[object]]:
    return _losses([row for row in summary.rows(records) if row.word == "slower"])


def _losses(rows: list[Row]) -> list[list[object]]:
    def cells(row: Row) -> list[object]:
        shape = [links.samples(row), *links.code_and_chapter(row)]
        peer = f"{row.best_peer}, {units.duration(row.time(row.best_peer))}"
        return [shape, f"{row.verdict.ratio:.2f}×", units.duration(row.time()), peer]

    ordered = sorted(rows, key=lambda row: row.verdict.ratio)
    return [cells(row) for row in ordered] or [["None", "–", "–", "–"]]


def sample_rows(*records: Record) -> Iterator[list[object]]:
    for row in summary.rows(records):
        case = [Link(f"{row.shape}: {row.verdict.ratio:.2f}×", anchor=links.anchor(row))]
        for name, result in row.case.results.items():
            samples = " ".join(f"{sample:.2f}" for sample in result.samples_us)
            yield [
                case + links.code_and_chapter(row) if case else "",
                name,
                f"{row.time(name):,.2f}",
                samples,
            ]
            case = []
