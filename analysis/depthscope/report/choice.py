"""Which of a study's figures the report has."""

from collections.abc import Sequence

from depthscope.executable import DepthscopeError
from depthscope.figures.panels import MOST_LINES
from depthscope.loading.study import Study
from depthscope.report.gallery import OF_DESIGNS, sheets
from depthscope.report.sheet import MOST_DEPTHS, Sheet

MOST_FIGURES = 10

# What fills the places that the answer leaves. The other figures are drawn only on request.
_USUAL = (
    "onset",
    "steps-lr_to_critical",
    "depth-eval_loss",
    "rates",
    "rates-by-depth",
    *(f"layers-{stat}-last" for stat in OF_DESIGNS),
    "layers-stream_variance",
    "layers-token_similarity",
    "layers-stream_grad_norm",
    "steps-model_update",
    "scaling-stream_variance",
    "scaling-interpolated_lr",
)


def choose(study: Study, of_answer: Sequence[str], named: Sequence[str] | None) -> list[Sheet]:
    """Those that are `named`, or else those that the answer points to and then the usual ones."""
    available = {sheet.name: sheet for sheet in sheets(study)}
    # Curves for a few of many depths or schemes would not show how they compare.
    overall = "loss"
    if study.groups["depth"].nunique() > MOST_DEPTHS:
        overall = "depth-eval_loss"
    elif study.groups["series"].nunique() > 2 * MOST_LINES:
        overall = "summary"
    own = [
        name
        for stat in study.added_names
        for name in (f"layers-{stat}", f"layers-{stat}-last", f"steps-{stat}", f"scaling-{stat}")
    ]
    wanted = [overall if name == "loss" else name for name in (*of_answer, "loss")]
    wanted += [*own, f"rates-by-{study.against}", *_USUAL]
    if named is None:
        return [available[n] for n in dict.fromkeys(wanted) if n in available][:MOST_FIGURES]
    if "all" in named:
        return [available[n] for n in dict.fromkeys([*wanted, *available]) if n in available]
    for name in named:
        if name not in available:
            known = ", ".join(available)
            raise DepthscopeError(f"this study has no figure '{name}'; it has {known}", 2)
    return [available[name] for name in dict.fromkeys(named)]
