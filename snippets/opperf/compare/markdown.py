"""A report as Markdown for a pull request."""

import re
from collections.abc import Iterator

from opperf import guide
from opperf.compare.diagnosis import CHAPTERS
from opperf.measure import stats
from opperf.measure.records import CaseRecord, Record
from opperf.page import units

PLOT = "plot.png"


def _text(words: object) -> str:
    """Words that stay words, on one line, also in a table."""
    special = r"[\\`*\[\]<>|~&$#@!]|(?<![^\W_])_|_(?![^\W_])"  # an underscore inside a word means nothing
    return re.sub(special, r"\\\g<0>", " ".join(str(words).split()))


def _fenced(text: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}text\n{text}\n{fence}"


def _roles(record: Record) -> tuple[str, str, list[str]]:
    """Before, after, and the libraries."""
    before, *others = variants = record.data["variants"]
    libraries = [name for name in others if variants[name]["library"]]
    return before, [before, *(name for name in others if name not in libraries)][-1], libraries


def _verdicts(record: Record) -> dict[str, stats.Verdict]:
    before, after, _ = _roles(record)
    both = [case for case in record.cases if before != after and {before, after} <= case.results.keys()]
    return {case.label: record.verdict(after, before, case) for case in both}


def _words(verdict: stats.Verdict) -> str:
    if verdict.word == "too close to call":
        return verdict.word
    return f"{units.ratio(max(verdict.ratio, 1 / verdict.ratio))} {verdict.word}"


def failures(record: Record) -> list[str]:
    """Why the run does not pass."""
    variants, baseline = record.data["variants"], record.data["baseline"]
    found = [f"{name} fails {state['error']}" for name, state in variants.items() if "error" in state]
    found += [
        f"{name} refuses every case that can be checked here, such as {state['refused'][0]}\n"
        "Put a case that it takes into `small`."
        for name, state in variants.items()
        if state["refused"] and not (state["passed"] or "error" in state or "skipped" in state)
    ]
    found += [record.data["error"]] if "error" in record.data else []
    if not found and not any(state["passed"] for state in variants.values()):
        found.append("no variant could be checked on this machine")
    if baseline and not found and not baseline["compared"]:
        found.append("the baseline shares no variant and case with this run")
    for slower in baseline["regressions"] if baseline else []:
        times = f"{units.duration(slower['was_us'])} to {units.duration(slower['now_us'])}"
        found.append(f"{slower['variant']} regressed on {slower['case']}, from {times}")
    return found


def headline(record: Record) -> str:
    """The result in one sentence, as plain text."""
    before, after, _ = _roles(record)
    verdicts = _verdicts(record)
    if not record.cases:
        return "Nothing was timed" + (
            "" if record.gpu else ": there is no GPU here, so the emulator ran the checks"
        )
    if not verdicts:
        return "There is no before and after to compare"
    words = [verdict.word for verdict in verdicts.values()]
    counts = ", ".join(f"{word} on {words.count(word)}" for word in sorted(set(words)))
    return f"{after} against {before}: {counts} of {len(words)} cases"


def _row(record: Record, case: CaseRecord) -> list[str]:
    _, after, libraries = _roles(record)

    def cell(name: str) -> str:
        if name not in case.results:
            return "–"
        mark = (
            " †"
            if case.results[name].includes_host
            else " (warm)"
            if case.results[name].cache == "warm"
            else ""
        )
        return f"{units.duration(record.time(name, case))} ({units.percent(record.share(name, case))}){mark}"

    verdict = _verdicts(record).get(case.label)
    timed = [name for name in libraries if name in case.results]
    best = min(timed, key=lambda name: record.time(name, case), default=None)
    return [
        _text(case.label),
        *(cell(name) for name in record.data["variants"] if name not in libraries),
        _words(verdict) if verdict else "–",
        f"{_text(best)}: {cell(best)}" if best else "–",
        _words(record.verdict(after, best, case)) if best and after in case.results else "–",
    ]


def _times(record: Record) -> Iterator[str]:
    before, after, libraries = _roles(record)
    own = [_text(name) for name in record.data["variants"] if name not in libraries]
    header = [
        "Case",
        *own,
        f"{_text(after)} against {_text(before)}",
        "Best library",
        f"{_text(after)} against it",
    ]
    rows = [header, ["---"] * len(header), *(_row(record, case) for case in record.cases)]
    yield "\n".join(f"| {' | '.join(row if libraries else row[:-2])} |" for row in rows)
    slower = {label: verdict for label, verdict in _verdicts(record).items() if verdict.word == "slower"}
    if slower:
        worst = min(slower, key=lambda label: slower[label].ratio)
        yield f"Worst regression: {_words(slower[worst])}, on {_text(worst)}."
    elif _verdicts(record):
        yield "Worst regression: none beyond noise."
    if baseline := record.data["baseline"]:
        regressed = f"{len(baseline['regressions'])} of {baseline['compared']} times regressed"
        yield f"Against the baseline of {_text(baseline['date'])}: {regressed}."
    yield (
        "Median device time with a cold L2, and in brackets the share of the copy ceiling, "
        f"{units.bandwidth(record.ceiling_gbs or 0)} in this run."
    )
    if any(found.includes_host for case in record.cases for found in case.results.values()):
        yield "† Includes host time: the variant waits for the GPU, uses its own stream, or shares the GPU."
    yield f"![Share of the copy ceiling for each variant and case]({PLOT})"


def _checks(record: Record) -> Iterator[str]:
    for name, state in record.data["variants"].items():
        if "skipped" in state:
            outcome = f"not checked: {_text(state['skipped'])}"
        elif "error" in state:
            outcome = f"**fails**, after passing {state['passed']} cases"
        else:
            outcome = f"right on {state['passed']} cases"
            outcome += f", {state['awkward']} of them derived to be awkward" if state["awkward"] else ""
        if refused := state["refused"]:
            outcome += f"; refuses {len(refused)}, such as {_text(refused[0])}"
        yield f"- {_text(name)}: {outcome}"


def _link(chapter: str, guide_url: str | None) -> str:
    local = (guide.ROOT / "notebooks" / f"{chapter}.md").as_uri()
    url = f"{guide_url.rstrip('/')}/notebooks/{chapter}.html" if guide_url else local
    return f"[chapter {int(chapter[:2])}](<{url}>)"


def _findings(record: Record, guide_url: str | None) -> Iterator[str]:
    for name, state in record.data["variants"].items():
        for found in state["findings"]:
            where = f" on {_text(found['case'])}" if record.cases else ""
            yield (
                f"- {_text(name)}{where}: **{found['kind']}** ({_text(found['evidence'])}). "
                f"See {_link(CHAPTERS[found['kind']], guide_url)}."
            )


def render(record: Record, guide_url: str | None) -> str:
    parts = [f"## {_text(record.name)}"]
    if failed := failures(record):
        parts += ["**This run fails.**", _fenced("\n".join(failed))]
    parts += [f"{_text(headline(record))}.", *(_times(record) if record.cases else ())]
    parts += ["### Checks", "\n".join(_checks(record))]
    if findings := "\n".join(_findings(record, guide_url)):
        parts += ["### Diagnosis", findings]
        parts += (
            [] if record.cases else ["These are suspicions: only a time can say whether they cost anything."]
        )
    parts += map(_text, record.data["notes"])
    keys = ("gpu", "driver_cuda", "nvrtc", "cupy", "torch", "triton", "numpy", "python")
    names = {"gpu": "", "driver_cuda": "driver for CUDA "}
    found = [
        f"{names.get(key, key + ' ')}{record.environment[key]}" for key in keys if key in record.environment
    ]
    parts += ["### Environment", _text(", ".join([*found, record.date])) + "."]
    if record.data["command"]:
        parts += ["To repeat it:", _fenced(record.data["command"])]
    return "\n\n".join(parts) + "\n"
