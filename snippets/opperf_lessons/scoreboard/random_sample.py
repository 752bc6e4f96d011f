"""The sample that nobody chose: random calls of each operator, beside all its peers."""

from collections.abc import Callable

from opperf.measure import Case, Experiment, experiment
from opperf_lessons.scoreboard import (
    add,
    bias_act,
    contiguous,
    draws,
    group_norm_silu,
    index_sample,
    linear,
    matmul,
    pool,
    row_sum,
    softmax,
    steps,
    trained,
)

REPLAYED = True  # torch.compile needs minutes for so many shapes, so a live build shows the records
SEED = 1000  # the operators are tuned on seeds under 400, and never on this one
CASES_EACH = 16
STEPS_EACH = 8  # torch.compile takes twice as long over a training step
PRODUCTS = 48


def drawn(draw: Callable[[draws.Dice], draws.Family], count: int = CASES_EACH) -> list[Case]:
    return draws.cases(draw, SEED, count)


@experiment
def random_add() -> Experiment:
    return add.against_peers(drawn(draws.add), add.SMALL, compiled=True)


@experiment
def random_bias_act() -> Experiment:
    return bias_act.against_peers(drawn(draws.bias_act), compiled=True)


@experiment
def random_index_sample() -> Experiment:
    return index_sample.against_peers(drawn(draws.gather))


@experiment
def random_contiguous() -> Experiment:
    return contiguous.comparison(drawn(draws.permute), compiled=True)


@experiment
def random_sum() -> Experiment:
    return row_sum.along_any_axes(drawn(draws.total))


@experiment
def random_softmax() -> Experiment:
    return softmax.along_any_axis(drawn(draws.softmax))


@experiment
def random_max_pool2d() -> Experiment:
    return pool.maxima_against_peers(drawn(draws.max_pool2d))


@experiment
def random_avg_pool2d() -> Experiment:
    return pool.averages_against_peers(drawn(draws.avg_pool2d))


@experiment
def random_group_norm_silu() -> Experiment:
    return group_norm_silu.against_pytorch(drawn(draws.group_norm), compiled=True)


@experiment
def random_linear() -> Experiment:
    return linear.against_peers(drawn(draws.linear))


@experiment
def random_matmul() -> Experiment:
    return matmul.against_cublas(matmul.drawn(SEED, PRODUCTS))


@experiment
def random_rms_norm() -> Experiment:
    return steps.comparison(trained.RMS_NORM, drawn(draws.rms_norm, STEPS_EACH))


@experiment
def random_add_rms_norm() -> Experiment:
    return steps.comparison(trained.ADD_RMS_NORM, drawn(draws.add_rms_norm, STEPS_EACH))


@experiment
def random_layer_norm() -> Experiment:
    return steps.comparison(trained.LAYER_NORM, drawn(draws.layer_norm, STEPS_EACH))


@experiment
def random_swiglu() -> Experiment:
    return steps.comparison(trained.SWIGLU, drawn(draws.swiglu, STEPS_EACH))


@experiment
def random_cross_entropy() -> Experiment:
    return steps.comparison(trained.CROSS_ENTROPY, drawn(draws.cross_entropy, STEPS_EACH))


@experiment
def random_embedding() -> Experiment:
    return steps.comparison(trained.EMBEDDING, drawn(draws.embedding, STEPS_EACH))


@experiment
def random_softmax_step() -> Experiment:
    return steps.comparison(trained.SOFTMAX, drawn(draws.softmax_step, STEPS_EACH))


@experiment
def random_group_norm_silu_step() -> Experiment:
    return steps.comparison(trained.GROUP_NORM_SILU, drawn(draws.group_norm_step, STEPS_EACH))
