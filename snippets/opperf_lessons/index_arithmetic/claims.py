"""What the chapter on index arithmetic says of its records."""

from opperf.measure.records import Record
from opperf.page import units
from opperf_lessons import checks
from opperf_lessons.checks import Said

RESNET, DENSE = {"kernel": 3, "stride": 2}, {"stride": 1}
BATCH, SINGLE = ({"shape": [images, 192, 35, 35]} for images in (128, 1))
PLANAR = {"layout": "NCHW"}
PER_BYTE = 10  # the instructions that an H100 can afford


def arithmetic(instructions: list[str]) -> list[str]:
    """What a kernel does between its load and its store."""
    load, store = (next(i for i, line in enumerate(instructions) if op in line) for op in ("LDG", "STG"))
    return instructions[load + 1 : store]


def _has(instructions: list[str], *opcodes: str) -> bool:
    return all(any(opcode in line for line in instructions) for opcode in opcodes)


def division_length(record: Record) -> Said:
    code = arithmetic(record.data["divide_narrow"])
    return f"{len(code)} instructions", _has(code, "I2F", "MUFU.RCP", "F2I")


def wide_division_branches(record: Record) -> bool:
    code = "\n".join(arithmetic(record.data["divide_wide"]))
    return checks.rising([0, *(code.find(op) for op in ("LOP3", "ISETP", "BRA", "CALL", "I2F.U32"))])


def division_has_vanished(record: Record) -> bool:
    code = arithmetic(record.data["divide_fast"])
    return len(code) == 4 and _has(code, "IMAD.HI", "SHF") and not _has(code, "MUFU")


def constant_needs_no_division(record: Record) -> bool:
    code = arithmetic(record.data["divide_by_seven"])
    return _has(code, "0x24924925") and not _has(code, "MUFU")


def window_helps_more(record: Record) -> bool:
    return all(
        checks.faster(record, "32-bit division", "64-bit division", case)
        and checks.faster(record, "fast divmod", "32-bit division", case)
        and checks.same(record, "constant divisors", "fast divmod", case)
        and record.speedup("constant window", "fast divmod", case)
        > record.speedup("fast divmod", "64-bit division", case)
        for case in checks.cases(record)
    )


def gain_grows_but_does_not_double(record: Record) -> Said:
    resnet, dense = (record.speedup("fast divmod", "64-bit division", case) for case in (RESNET, DENSE))
    most = max(checks.speedups(record, "fast divmod", "64-bit division"))
    return f"grows to {units.ratio(dense)}, but it comes nowhere near doubling", resnet < dense <= most < 1.4


def reciprocals_of_two_divisions(record: Record) -> bool:
    return [record.data[f"{bits}-bit division"]["reciprocals"] for bits in (32, 64)] == [2, 3]


def divisions_are_the_lesser_part(record: Record) -> Said:
    before, after = (record.data[kernel]["instructions"] for kernel in ("32-bit division", "fast divmod"))
    return f"only {before - after} of {before} instructions", before / 2 < after < before


def window_has_no_branch(record: Record) -> bool:
    return record.data["constant window"]["branches"] == 0


def dense_share(record: Record) -> Said:
    share = record.share("constant window", DENSE)
    return f"only {units.percent(share)}", share < 0.7


def window_is_over_budget(record: Record) -> Said:
    count = record.data["constant window"]["instructions"]
    return str(count), count > 8 * PER_BYTE


def compiling_costs_many_calls(compiling: Record, ladder: Record) -> Said:
    stall = 1e6 * min(compiling.data["seconds"])
    calls = stall / ladder.time("constant divisors", RESNET)
    return f"{units.duration(stall)} here, as long as {calls:,.0f} runs of the kernel", calls > 10


def gain_grows_with_divisions(record: Record) -> bool:
    wide, narrow = (checks.speedups(record, "fast divmod", f"{bits}-bit division") for bits in (64, 32))
    ordered = all(a > b > 1 for a, b in zip(wide, narrow, strict=True))
    return ordered and checks.rising(wide) and checks.rising(narrow)


def one_division_gains_little(record: Record) -> Said:
    gain = record.speedup("fast divmod", "64-bit division", {"divisions": 1})
    return f"only {units.ratio(gain)} faster", 1.02 < gain < 1.3


def doubles_at_four_divisions(record: Record) -> bool:
    three, four = (record.speedup("fast divmod", "64-bit division", {"divisions": n}) for n in (3, 4))
    return three < 1.8 and checks.close(four, 2, within=0.1)


def one_output_is_over_budget(record: Record) -> Said:
    return f"{record.data['1']:.0f}", record.data["1"] > 4 * PER_BYTE


def strips_are_within_budget(record: Record) -> Said:
    short, whole = record.data["7"], record.data["35"]
    words = f"{short:.0f} instructions. With strips of 35, a whole column, it takes {whole:.0f}"
    return words, whole < short < 4 * PER_BYTE


def strips_pay_only_on_a_batch(record: Record) -> bool:
    order = ("one output a thread", "strips of 35", "strips of 7", "opperf")
    plain, *strips = (record.time(variant, SINGLE) for variant in order[:-1])
    return checks.falling([record.time(variant, BATCH) for variant in order]) and min(strips) > 0.97 * plain


def tuned_matches_on_one_image(record: Record) -> Said:
    matches = checks.same(record, "opperf", "one output a thread", SINGLE, within=0.1)
    return units.duration(record.time("opperf", SINGLE)), matches


def maximum_is_at_the_floor(record: Record) -> bool:
    near = record.share("opperf") > 0.96 and record.share("torch.compile") > 0.9
    return near and record.speedup("opperf", "PyTorch eager") > 2


def average_is_well_ahead(record: Record) -> bool:
    times = [record.time(variant) for variant in ("opperf", "torch.compile", "PyTorch eager")]
    return checks.rising(times, by=2)


def _share_at(record: Record, side: int) -> float:
    return record.share("opperf", PLANAR | {"side": side})


def best_on_middling_planes(record: Record) -> bool:
    ends = max(_share_at(record, side) for side in (7, 4093))
    middle = [_share_at(record, side) for side in (61, 127, 251)]
    best = max(middle) == max(checks.shares(record, "opperf", PLANAR)) and min(middle) > 1.2 * ends
    return best and min(checks.speedups(record, "opperf", "PyTorch eager", PLANAR)) > 1


def tiny_planes_share(record: Record) -> Said:
    return f"only {units.percent(_share_at(record, 7))}", _share_at(record, 7) < 0.8


def huge_planes_share(record: Record) -> Said:
    return f"falls to {units.percent(_share_at(record, 4093))}", _share_at(record, 4093) < 0.8
