"""Rewrites the README's headline and plot from the records: `make readme`."""

import re
import textwrap
from collections.abc import Sequence
from typing import Any

from opperf import guide
from opperf.errors import RecordError
from opperf.guide import shelf
from opperf.measure.records import Record
from opperf.page import canvas, evidence
from opperf_lessons.scoreboard import compute, figures, sample_summary, summary, training_summary

README = guide.ROOT / "README.md"
PLOT = guide.ROOT / "docs" / "scoreboard.png"
HEADLINE = re.compile(r"(?<=<!-- make readme -->\n).*?(?=\n<!-- end -->)", re.DOTALL)


def stored(names: Sequence[str]) -> list[Record]:
    found = []
    for name in names:
        if not (record := shelf.load(name)):
            raise RecordError(f"{name} has no record: run `opperf record --stale`")
        found.append(record)
    return found


def headline() -> str:
    sample, board = stored(sample_summary.NAMES), stored(summary.BOARDS)
    training, steps = stored(training_summary.BOARDS), stored(training_summary.SAMPLE)
    bound, products = stored(compute.NAMES), stored(["random_matmul"])
    trained = f"{training_summary.headline(*training)[0]} {training_summary.sample_headline(*steps)[0]}"
    items = [
        (f"{sample_summary.headline(sample)} {summary.headline(board)}", sample + board),
        (trained, training + steps),
        (f"{compute.headline(*bound)[0]} {compute.sample_headline(*products)[0]}", bound + products),
    ]
    stamped = (f"{words} ({evidence.stamp(shown, 'recorded')}.)" for words, shown in items)
    return "\n".join(
        textwrap.fill(item, 110, initial_indent="- ", subsequent_indent="  ") for item in stamped
    )


def main() -> None:
    shown = stored(sample_summary.NAMES)

    def draw(ax: Any) -> None:
        ax.figure.set_size_inches(8, 3.8)
        figures.against_size(ax, *shown)

    title = "Against the best of PyTorch eager, torch.compile and CuPy"
    canvas.save(draw, PLOT, title=title, stamp=evidence.stamp(shown, "recorded"))
    README.write_text(HEADLINE.sub(lambda _: headline(), README.read_text("utf-8")), "utf-8")


if __name__ == "__main__":
    main()
