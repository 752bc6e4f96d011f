"""The scoreboard shows losses and misses, and the README says what the records say."""

from dataclasses import replace

import pytest

from opperf import guide
from opperf.measure import Data
from opperf.measure.records import CaseRecord, Measurement, Record
from opperf_lessons.scoreboard import (
    claims,
    compute,
    draws,
    figures,
    links,
    random_sample,
    readme,
    sample_summary,
    summary,
    trained,
    training_summary,
)


def record(operator, host_us=10.0, size=100_000_000, **times):
    names = {
        "ours": "opperf",
        "eager": "PyTorch eager",
        "compiled": "torch.compile",
        "cupy": "CuPy",
        "liger": "Liger",
        "cublas": "cuBLAS",
    }
    results = {names[key]: Measurement([time] * 9, host_us, 0.0) for key, time in times.items()}
    case = CaseRecord("big", {}, size, None, results)  # by default, a floor of 100 µs
    return Record(f"scoreboard_{operator}", "", "2000-01-01", {}, 1, 1000.0, cases=[case])


def test_the_best_peer_counts_and_misses_are_named():
    board = [
        record("add", 30.0, ours=200, eager=400, compiled=100),
        record("avg_pool2d", ours=125, eager=1000),
    ]
    assert summary.mean_ratio(board) == pytest.approx(2)
    assert "faster on 1, level (within noise) on 0 and slower on 1, from 0.50× to 8.00×" in summary.headline(
        board
    )
    assert not claims.mostly_faster(*board) and claims.mostly_faster(board[1])
    assert claims.level_or_ahead(*board) == ("1 of the 2 shapes", False)
    assert [row[0][0].text for row in figures.loss_rows(*board)] == ["add: big"]
    missed = "missed: add: big"
    assert [row[2] for row in summary.targets(board)] == [missed, "met", missed, "met", missed]


def test_the_sample_names_its_misses_and_its_worst_loss():
    sample = [
        record("add", size=2**13, ours=4.2, eager=4.0),  # under 0.97×, but within 0.2 µs
        record("softmax", ours=5, eager=4),
        record("linear", 20.0, ours=100, eager=150),
    ]
    results = [row[2] for row in sample_summary.targets(sample)]
    assert results[:3] == ["missed: the mean", "missed: 1 behind", "missed: softmax: big"]
    assert results[3].endswith("linear")
    assert (
        "0.95× under 256 KB and 1.10× over 16 MB. The worst is 0.80× (softmax: big)"
        in sample_summary.headline(sample)
    )
    assert [row[0][0].text for row in figures.behind_rows(*sample)] == ["softmax: big"]


def test_a_mean_just_under_its_target_is_called_so():
    assert claims.mean_beside_its_target(record("add", ours=100, eager=124)) == (
        "0.8% under its target",
        True,
    )
    assert claims.mean_beside_its_target(record("add", ours=100, eager=150)) == (
        "20.0% over its target",
        False,
    )


def test_a_mean_that_rests_on_one_operator_is_found_out():
    sample = record("add", ours=100, eager=102), record("softmax", ours=100, eager=900)
    words = "Without softmax, which gains most, the mean is 1.02×."
    assert claims.without_the_best_operator(*sample) == (words, False)


def test_random_products_are_split_by_duration_and_their_losses_counted():
    short, long = record("matmul", ours=20, cublas=10), record("matmul", ours=100, cublas=125)
    both = replace(short, cases=[short.cases[0], replace(long.cases[0], label="long")])
    assert list(compute.sample_rows(both)) == [
        ["Under 20 µs", "1", "0.50×", "0.50×", "1"],
        ["20 µs or more", "1", "1.25×", "1.25×", "0"],
        ["All", "2", "0.79×", "0.50×", "1"],
    ]
    assert compute.sample_headline(both)[1] and not compute.sample_headline(long)[1]


def test_liger_counts_as_a_peer_and_is_named_only_where_it_ran():
    board = [record("swiglu", ours=200, eager=400, liger=150), record("embedding", ours=200, eager=600)]
    words, holds = training_summary.headline(*board)
    assert holds and words.endswith("torch.compile and Liger Kernel, from 0.75× to 3.00×.")
    assert "Liger" not in training_summary.headline(board[1])[0]
    assert [row[2] for row in training_summary.target_rows(*board)] == ["missed: swiglu: big", "met"]
    assert training_summary.at_the_floors(*board) == "3.0×"


def test_an_embeddings_floor_counts_only_the_rows_that_occur():
    index = trained.lookup(4096, 32000, 1, "float16").call(trained.EMBEDDING.operands, Data())[1]
    least = 2 * (len(set(index.tolist())) + 2 * 4096 + 32000)
    assert trained.EMBEDDING.bytes((4096, 1), 32000, "float16") == pytest.approx(least, abs=300)


def test_the_sample_is_seeded_and_spans_the_sizes():
    assert random_sample.drawn(draws.add)[3].label == random_sample.drawn(draws.add)[3].label
    assert draws.cases(draws.add, 1, 16)[3].label != draws.cases(draws.add, 3, 16)[3].label
    sizes = sample_summary.by_size(readme.stored(sample_summary.NAMES))
    counts = [len(sizes[name]) for name in sample_summary.CLASSES]
    assert sum(counts) >= 150 and min(counts) >= 45


def test_every_case_leads_to_its_own_samples_and_to_code_that_exists():
    training = training_summary.BOARDS + training_summary.SWEEPS + training_summary.SAMPLE
    stored = readme.stored(sample_summary.NAMES + summary.BOARDS + summary.SWEEPS + training)
    anchors = [links.anchor(row) for row in summary.rows(stored)]
    assert len(set(anchors)) == len(anchors)
    assert set(links.ORIGINS) == {*summary.OPERATORS, "sum", *training_summary.OPERATORS}
    for operator in training_summary.OPERATORS:
        name, origin = operator.removesuffix("_step"), links.ORIGINS[operator]
        assert f"def {name}_backward(" in (guide.PACKAGE / "ops" / origin.kernels / "__init__.py").read_text()
        assert f"ot.{name}(" in (guide.LESSONS / "scoreboard" / origin.peers).read_text()
        assert (guide.ROOT / "notebooks" / f"{origin.chapter}.md").is_file()
    for operator in (*summary.OPERATORS, "sum"):
        origin = links.ORIGINS[operator]
        assert f"def {operator}(" in (guide.PACKAGE / "ops" / origin.kernels / "__init__.py").read_text()
        assert f"ops.{operator}" in (guide.LESSONS / "scoreboard" / origin.peers).read_text()
        assert f"ops.{operator}" in (guide.ROOT / "notebooks" / f"{origin.chapter}.md").read_text()


def test_there_is_no_headline_without_pytorch():
    with pytest.raises(LookupError, match="PyTorch"):
        summary.headline([record("add", ours=100, cupy=400)])


def test_readme_headline_is_the_records():
    (shown,) = readme.HEADLINE.findall(readme.README.read_text())
    assert shown == readme.headline(), "run `make readme`"
