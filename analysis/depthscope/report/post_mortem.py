"""The report's figures of a failure's onset and of its branches."""

from collections.abc import Iterator

import numpy as np

from depthscope.figures.labels import axis_label
from depthscope.figures.panels import Panel
from depthscope.figures.post_mortem import MOST_BRANCHES, branch_curves, onset_loss, onset_map
from depthscope.loading.recording import Recording
from depthscope.loading.study import Study
from depthscope.notation import brief, depth_text, rows
from depthscope.report.sheet import Caption, Sheet, drawing, of_panels


def _forward_statistic(recording: Recording, matrix: str) -> str:
    """Behind a norm the stream's variance cannot change, but what enters that norm can."""
    if matrix in ("q", "k") and recording.has("attention_max_logit"):
        return "attention_max_logit"
    first = recording.row("stream_variance", recording.steps[0])
    is_normalised = first is not None and np.allclose(first[np.isfinite(first)], 1, atol=0.05)
    return "norm_input_norm" if is_normalised else "stream_variance"


def onset_sheet(study: Study) -> Iterator[Sheet]:
    """Of the first setting that fails, the lowest rate at which it does."""
    for run in rows(study.runs[study.runs["onset_step"].notna() & (study.runs["sublayers"] > 0)]):
        with study.recording(run.file) as recording:
            if not recording.steps:
                continue
            forward = _forward_statistic(recording, run.onset_matrix)
            stats = [s for s in (forward, "param_grad_norm", "update_ratio") if recording.has(s)]
        panels = [Panel("Training loss", drawing(onset_loss, study, run=run.run))]
        panels += [
            Panel(axis_label(stat), drawing(onset_map, study, stat=stat, run=run.run))
            for stat in stats
        ]
        rate = f" and a learning rate of {brief(run.lr)}" * bool(run.lr > 0)
        caption = Caption(
            f"How the failure spreads in {run.series}, at {depth_text(run)}{rate}",
            (
                run.onset,
                "The dashed line and the rings mark it. Each map shows a block's value as a factor "
                "on its median in the five recorded steps before the onset, or on that of all "
                "blocks if there are no such steps. Red cells are not finite.",
            ),
        )
        yield from of_panels("onset", caption, panels, size=(4.0, 2.7), columns=2)
        return


def branch_sheet(study: Study) -> Iterator[Sheet]:
    if study.branches.empty:
        return
    panels = [
        Panel(first.parent_setting, drawing(branch_curves, study, parent=first.parent))
        for first in rows(study.branches.drop_duplicates("parent"))
    ]
    has_more = study.branches.groupby("parent")["branch_step"].count().max() > MOST_BRANCHES
    note = f"A panel shows the first {MOST_BRANCHES} branches." * bool(has_more)
    caption = Caption("Training loss of each branch, beside its parent", (note,))
    yield from of_panels("branches", caption, panels, size=(4.4, 2.8))
