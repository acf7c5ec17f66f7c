"""The words on axes and in legends."""

import textwrap

import numpy as np
import pandas as pd

from depthscope.loading.study import Study
from depthscope.notation import brief, depth_text, rows

MATRICES = {
    "q": "query",
    "k": "key",
    "v": "value",
    "o": "attention output",
    "up": "FFN input",
    "down": "FFN output",
    "gate": "FFN gate",
}
_QUANTITIES = {
    "loss": "training loss",
    "stream_mean": "residual stream mean",
    "stream_variance": "residual stream variance",
    "stream_grad_norm": "residual stream gradient norm",
    "stream_grad_variance": "residual stream gradient variance",
    "stream_kurtosis": "residual stream kurtosis",
    "branch_variance": "branch output variance",
    "param_grad_norm": "parameter gradient norm",
    "grad_norm": "gradient norm",
    "norm_input_norm": "L2 norm of the normalisation input",
    "token_similarity": "cosine similarity between tokens",
    "robust_token_similarity": "token similarity without outliers",
    "head_token_similarity": "token similarity at the output layer",
    "angular_distance": "angular distance (in units of π)",
    "model_update": "change of the output since step 0",
    "update_ratio": "relative weight update",
    "attention_max_logit": "largest attention logit",
    "peak_attention_logit": "largest attention logit",
    "attention_sink": "attention on the first token",
    "composite_gain": "forward gain of the stream mixing",
    "composite_grad_gain": "backward gain of the stream mixing",
    "stream_cosine": "cosine similarity between streams",
    "depth_entropy": "entropy of the weights over depth",
    "router_collapse": "collapse of the router",
    "router_entropy": "entropy of the router's scores",
    "expert_dead_share": "share of dead experts",
    "expert_idle_share": "share of experts without a token",
    "expert_max_violation": "largest load / mean load − 1",
    "lr": "learning rate",
    "interpolated_lr": "best learning rate",
    "critical_lr": "critical learning rate",
    "lr_to_critical": "learning rate / critical rate",
    "step_lr": "learning rate",
    "depth": "depth (blocks)",
    "output_max_logit": "largest output logit",
    "stream_max_abs": "largest activation",
    "stream_max_feature": "feature of the largest activation",
    "robust_variance": "variance of a typical feature",
    "skip_loss": "loss increase without the block",
    "probe_loss": "loss on a fixed held-out batch",
    "rounding_error": "relative error of the output",
    "grad_rounding_error": "relative error of the gradient",
    "residual_unchanged": "share of the branch lost to rounding",
    "weights_unchanged": "share of weights left unchanged",
    "total_turn": "total rotation (in units of π)",
    "variance_growth": "variance, last / first sublayer",
    "gradient_ratio": "gradient norm, first / last sublayer",
    "seconds_per_step": "seconds per step",
    "final_loss": "final training loss",
    "eval_loss": "held-out loss",
    "eval_accuracy": "held-out accuracy",
    "probe_accuracy": "accuracy on a fixed held-out batch",
    "final_loss_difference": "difference in final training loss",
    "eval_loss_difference": "difference in held-out loss",
    "model_update_factor": "first update, relative to the baseline",
    **{
        f"matrix_grad_norm_{key}": f"gradient norm of the {name} weights"
        for key, name in MATRICES.items()
    },
    **{
        f"matrix_update_ratio_{key}": f"relative update of the {name} weights"
        for key, name in MATRICES.items()
    },
    **{
        f"matrix_std_{key}": f"standard deviation of the {name} weights"
        for key, name in MATRICES.items()
    },
}
_REDUCTIONS = {
    "first": "first sublayer",
    "last": "last sublayer",
    "ratio": "first / last sublayer",
    "growth": "last / first sublayer",
    "mean": "mean over sublayers",
    "max": "maximum over sublayers",
}


def quantity_name(quantity: str) -> str:
    """In lower case, for the middle of a sentence."""
    stat, _, reduction = quantity.partition(":")
    words = _QUANTITIES.get(stat, stat.replace("_", " "))
    return f"{words} ({_REDUCTIONS.get(reduction, reduction)})" if reduction else words


def axis_label(quantity: str) -> str:
    """The label of a statistic, a column or an option, such as "stream_variance:last"."""
    name = quantity_name(quantity)
    return name[:1].upper() + name[1:]


def wrapped(label: str, width: int = 28) -> str:
    """A long axis label in two lines, parted before its parenthesis if it has one."""
    if len(label) <= width:
        return label
    return (
        label.replace(" (", "\n(") if " (" in label else textwrap.fill(label, len(label) // 2 + 6)
    )


def as_text(label: str, width: int = 40) -> str:
    """A user's label, which matplotlib is not to read as mathematics or as hidden."""
    printable = "".join(c if c.isprintable() else " " for c in label)
    lines = textwrap.wrap(printable, width, break_on_hyphens=False)
    text = "\n".join(lines[:3]) + ("…" if len(lines) > 3 else "")
    return ("\u200b" if text.startswith("_") else "") + text.replace("$", r"\$")


def is_logarithmic(study: Study, stat: str) -> bool:
    """Sizes are. So is a statistic of the user's whose positive values span a factor of 10."""
    if own := [added[stat] for added in study.added.values() if stat in added]:
        values = np.concatenate([table[np.isfinite(table)] for table in own])
        return bool(values.size and 0 < 10 * values.min() < values.max())
    linear = ("loss", "similarity", "cosine", "entropy", "stream_mean", "spikes", "exponent")
    parts = (*linear, "learned_", "_feature", "_sink", "_unchanged", "router_", "expert_")
    return stat == "loss_scale" or not any(word in stat for word in parts)


def group_labels(groups: pd.DataFrame, name: str = "series", rates: bool = True) -> list[str]:
    """Each group's name, with its depth and rate if they vary, and its steps if need be."""
    labels = groups[name]
    if groups["depth"].nunique() > 1:
        labels = labels + [f", {depth_text(group)}" for group in rows(groups)]
    if rates and groups["lr"].nunique() > 1:
        labels = labels + ["" if np.isnan(lr) else f", lr {brief(lr)}" for lr in groups["lr"]]
    steps = groups["steps"].map(", {:,} steps".format)
    return list(labels.where(~labels.duplicated(keep=False), labels + steps))
