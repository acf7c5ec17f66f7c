"""The figures that `depthscope plot` can make of a study, with their names and captions."""

from collections.abc import Iterator
from functools import partial

from depthscope.figures.depth import (
    against_depth,
    against_option,
    rate_curves,
    scaling,
    stability_map,
)
from depthscope.figures.labels import axis_label, quantity_name
from depthscope.figures.layers import heat_map, layer_profile
from depthscope.figures.panels import MOST_LINES, MOST_PANELS, Panel, split_lines, spread
from depthscope.figures.pretrained import block_profile
from depthscope.figures.training import Reduction, against_step, loss_curves
from depthscope.loading.recording import Step
from depthscope.loading.study import Study
from depthscope.notation import brief, depth_text, rows
from depthscope.report.meanings import MEANINGS
from depthscope.report.post_mortem import branch_sheet, onset_sheet
from depthscope.report.sheet import (
    Caption,
    Sheet,
    bands,
    bars,
    by_depth,
    drawing,
    of_dots,
    of_panels,
)

PROFILES_AT_START = ("stream_variance", "stream_grad_norm", "token_similarity", "angular_distance")
PROFILES_AT_END = ("stream_grad_norm", "token_similarity", "angular_distance")
CURVES: dict[str, Reduction] = {
    "model_update": "mean",
    "norm_input_norm": "mean",
    "stream_grad_norm": "first",
    "attention_max_logit": "max",
    "lr_to_critical": "mean",
}
INSTABILITY: dict[str, Reduction] = {"loss": "mean", "attention_max_logit": "max"}
OF_RELEASED_MODELS = (
    "stream_max_abs",
    "attention_sink",
    "skip_loss",
    "angular_distance",
    "stream_variance",
    "robust_variance",
    "robust_token_similarity",
)
OF_ROUNDING = ("rounding_error", "grad_rounding_error", "residual_unchanged", "weights_unchanged")
OF_DESIGNS = (
    "composite_gain",
    "composite_grad_gain",
    "stream_cosine",
    "depth_entropy",
    "router_collapse",
    "expert_dead_share",
)
HEAT_MAPS = ("stream_grad_norm", "token_similarity")

LEVELS = (
    "Dotted lines mark the best loss of a model that ignores its input (no context), of one "
    "without blocks (no blocks), and of any model (optimum), where these are in view."
)


def sheets(study: Study) -> Iterator[Sheet]:
    """Those that the study has the data for."""
    yield from branch_sheet(study)
    yield from onset_sheet(study)
    # The other figures leave the branches out, unless there is nothing else.
    study = study.where(group=study.groups["group"][study.groups["parent"] == ""]) or study
    groups = study.groups
    best = study.where(best_rate=1)
    trained = best.where(group=groups["group"][groups["spikes_n"] > 0])
    moving = best.where(group=groups["group"][groups["steps"] > 1])

    yield from _pretrained_sheets(study)
    if len(trained):
        yield from _outcome_sheets(trained)
        yield from _outcome_against_option(study)
    yield from _rounding_sheets(study)
    yield from _rate_sheets(study)
    yield from _instability_sheets(study)
    yield from _differences(best, has_trained=len(trained) > 0)
    if best.groups["sublayers"].any():
        yield _signal(best)
    yield from _scaling_sheets(study)
    for stat in (*PROFILES_AT_START, *study.added_names):
        yield from _profile(study, stat, 0)
    for stat in (*CURVES, *study.added_names):
        yield from _curves(moving, stat, CURVES.get(stat, "mean"))
    for stat in (*PROFILES_AT_END, *OF_DESIGNS):
        yield from _profile(trained, stat, "last")
    for stat in study.added_names:
        yield from _profile(moving, stat, "last")
    for stat in HEAT_MAPS:
        yield from _heat_maps(_having(trained, stat), stat)
    if trained.groups["seconds_per_step_n"].any():
        note = "Several runs may have run at once, so these times are rough."
        caption = Caption("Time per step", (note,))
        yield of_dots(trained, "speed", ["seconds_per_step"], caption)


def _at_best(study: Study) -> str:
    return "" if study.rates.empty else "Each setting is shown at its best learning rate."


def _having(study: Study, stat: str, step: Step | None = None) -> Study:
    """The groups that have recorded the statistic, at that step if one is given."""
    kept = []
    for run in rows(study.runs.drop_duplicates("group")):
        with study.recording(run.file) as recording:
            has = recording.has(stat) and bool(recording.steps)
            if has and (step is None or recording.row(stat, step) is not None):
                kept.append(run.group)
    return study.where(group=kept)


def _profile(study: Study, stat: str, step: Step, name: str = "") -> Iterator[Sheet]:
    if not len(study := _having(study, stat, step)):
        return
    start = "at initialisation" if study.pretrained.empty else "at step 0"
    caption = Caption(
        f"{axis_label(stat)} through the network, {start if step == 0 else 'at the last step'}",
        (MEANINGS.get(stat, ""), _at_best(study) * (step != 0), bands(study)),
    )
    yield from by_depth(
        study,
        name or f"layers-{stat}" + ("" if step == 0 else "-last"),
        caption,
        partial(layer_profile, stat=stat, step=step),
        "model" if step == 0 else "series",
    )


def _curves(study: Study, stat: str, reduce: Reduction) -> Iterator[Sheet]:
    if not len(study := _having(study, stat)):
        return
    caption = Caption(
        f"{axis_label(stat)} during training",
        (MEANINGS.get(stat, ""), _at_best(study), bands(study)),
    )
    yield from by_depth(
        study, f"steps-{stat}", caption, partial(against_step, stat=stat, reduce=reduce)
    )


def _outcome_sheets(trained: Study) -> Iterator[Sheet]:
    groups, notes = trained.groups, (LEVELS, _at_best(trained))
    yield of_dots(trained, "summary", ["eval_loss"], Caption("The outcome of training", notes))
    caption = Caption("Training loss", (*notes, bands(trained)))
    yield from by_depth(trained, "loss", caption, loss_curves)

    if groups.groupby("series")["depth"].nunique().max() < 2:
        return
    caption = Caption(
        "Held-out loss against depth",
        (_at_best(trained), bars(trained)),
    )
    if groups["steps"].nunique() > 1 or groups["lr"].nunique() > 1:
        caption = caption.with_note("A line joins only depths that were trained in the same way.")
    panels = [
        Panel(variant, drawing(against_depth, trained.where(series=names)), variant)
        for variant, names in split_lines(groups, "series")
    ]
    yield from of_panels("depth-eval_loss", caption, panels)


def _outcome_against_option(study: Study) -> Iterator[Sheet]:
    trained = study.where(group=study.groups["group"][study.groups["spikes_n"] > 0])
    if study.against == "depth" or trained.groups.groupby("curve")["x"].nunique().max() < 2:
        return
    panels = [
        Panel(variant, drawing(against_option, trained.where(curve=names)), variant)
        for variant, names in split_lines(trained.groups, "curve")
    ]
    caption = Caption(
        f"Held-out loss against {quantity_name(study.against)}",
        (_at_best(study) * (study.against != "lr"), bars(trained)),
    )
    yield from of_panels(f"{study.against}-eval_loss", caption, panels)


def _differences(best: Study, has_trained: bool) -> Iterator[Sheet]:
    pairs = best.pairs if best.best_pairs.empty else best.best_pairs
    if pairs.empty:
        return
    caption = Caption(
        f"Differences from {best.baseline}, paired by seed",
        ("A negative difference is better than the baseline.", _at_best(best)),
    )
    columns = ["eval_loss_difference", "model_update_factor"][: 1 if has_trained else 2]
    yield of_dots(best.where(group=pairs["group"]), "differences", columns, caption)


def _signal(best: Study) -> Sheet:
    signal = ["variance_growth", "gradient_ratio", "token_similarity"]
    caption = Caption(
        "Signal propagation at initialisation",
        ("A ratio of 1 means that the first and the last sublayer have the same value.",),
    )
    known = [column for column in signal if best.groups[f"{column}_n"].any()]
    return of_dots(best, "signal", known or signal[:1], caption)


def _pretrained_sheets(study: Study) -> Iterator[Sheet]:
    for number, model in enumerate(rows(study.pretrained)[:MOST_PANELS]):
        own = study.where(group=model.group)
        panels = [
            Panel("", drawing(block_profile, study, stat=stat, group=model.group))
            for stat in OF_RELEASED_MODELS
            if len(_having(own, stat))
        ]
        massive = (
            "The dotted line marks the block in which massive activations arise. They dominate the "
            "variance of the residual stream, but not that of a typical feature."
        )
        caption = Caption(
            f"{model.title}, block by block",
            (massive * (model.massive_from_block >= 0), bands(own)),
        )
        yield from of_panels(f"pretrained-{number}", caption, panels)


def _rounding_sheets(study: Study) -> Iterator[Sheet]:
    if study.rounding.empty:
        return
    table = study.rounding[study.rounding["best_rate"] == 1]
    for stat in OF_ROUNDING:
        measured = study.where(group=table["group"][table[f"{stat}_n"] > 0])
        yield from _profile(measured, stat, "last", name=f"layers-{stat}")
    skipping = study.where(group=table["group"][table["skipped_updates"] > 0])
    yield from _curves(skipping, "loss_scale", "mean")


def _rate_sheets(study: Study) -> Iterator[Sheet]:
    if study.rates.empty:
        return
    groups = study.groups
    swept = study.where(series=study.rates["series"], group=groups["group"][groups["steps"] > 0])
    if swept.groups["depth"].nunique() > 1:
        losses = groups["eval_loss"][groups["outcome"] == "healthy"]
        limits = (losses.min(), losses.max())
        panels = [
            Panel(name, drawing(stability_map, swept.where(series=name), limits=limits))
            for name in swept.groups["series"].unique()
        ]
        caption = Caption(
            "Held-out loss by depth and learning rate",
            (
                "A cell is coloured if every seed is healthy and its learning rate is not past the "
                "limit, and darker for a lower loss. The frame marks the best learning rate of a "
                "depth, if a run is healthy there. Blank cells were not run.",
            ),
        )
        cells = swept.groups[["lr", "depth"]].nunique()
        size = (max(2.4, 0.7 + 0.68 * cells["lr"]), 0.9 + 0.42 * cells["depth"])
        columns = max(1, min(len(panels), int(11 / size[0])))
        yield from of_panels("stability-map", caption, panels, size=size, columns=columns)
    column = "eval_loss" if swept.groups["eval_loss_n"].any() else "final_loss"
    draw = partial(rate_curves, column=column)
    title = f"{axis_label(column)} against the learning rate"
    caption = Caption(
        title,
        (bars(swept),),
    )
    yield from by_depth(swept, "rates", caption, draw)

    panels = []
    for curve, part in swept.groups.groupby("curve", sort=False):
        values = sorted(part["x"].dropna().unique())
        if len(values) > 1 and study.against != "lr":
            shown = swept.where(curve=curve, x=spread(values, MOST_LINES))
            panels.append(Panel(str(curve), drawing(draw, shown)))
    note = (
        f"Each line is one of up to {MOST_LINES} values of {study.against}. If their minima line "
        "up, the learning rate transfers between them."
    )
    caption = Caption(f"{title}, for each {study.against}", (*caption.notes, note))
    yield from of_panels(f"rates-by-{study.against}", caption, panels)


def _instability_sheets(study: Study) -> Iterator[Sheet]:
    """The other figures show the best rate, which is rarely the one that goes wrong."""
    groups = study.groups[study.groups["steps"] > 1]
    settings = []
    for _, rates in groups.groupby(["series", "depth", "steps"], sort=False):
        is_too_high = rates["dead"] + rates["unstable"] + rates["past_limit"] > 0
        failed = rates["group"][is_too_high & (rates["best_rate"] == 0)]
        if len(failed):
            best = rates["group"][rates["best_rate"] == 1]
            shown = {*best, failed.iloc[0], *spread(list(failed), MOST_LINES - 3)}
            settings.append(study.where(group=shown))
    for stat, reduce in INSTABILITY.items():
        draw = loss_curves if stat == "loss" else partial(against_step, stat=stat, reduce=reduce)
        panels = [
            Panel(f"{first.series}, {depth_text(first)}", drawing(draw, part))
            for setting in settings
            if len(part := _having(setting, stat))
            for first in rows(part.groups)[:1]
        ]
        if not panels:
            continue
        caption = Caption(
            f"{axis_label(stat)} at learning rates that fail, beside the best one",
            (MEANINGS.get(stat, ""), bands(study)),
        )
        yield from of_panels(f"unstable-{stat}", caption, panels)


def _scaling_sheets(study: Study) -> Iterator[Sheet]:
    if study.fits.empty:
        return
    for quantity, fits in study.fits.groupby("quantity", sort=False):
        points = study.points[
            (study.points["quantity"] == quantity) & study.points["value"].notna()
        ]
        fits = fits[fits["name"].map(points.groupby("name")["x"].nunique()) > 2]
        if fits.empty:
            continue
        panels = [
            Panel(
                ", ".join(filter(None, [variant, str(stack)])),
                drawing(scaling, study.where(name=names), quantity=quantity, stack=stack),
                variant,
            )
            for stack, of_stack in fits.groupby("stack", sort=False)
            for variant, names in split_lines(of_stack, "name")
        ]
        step = "/".join(map(str, fits["step"].unique()))
        caption = Caption(
            f"{axis_label(str(quantity))} against {study.against}, at step {step}",
            (
                f"The exponent is the slope on these logarithmic axes: 0 means no dependence on "
                f"{study.against}, and 1 means proportional to it. Points without a line follow no "
                "power law, or are too few to fit one.",
                MEANINGS.get(str(quantity), ""),
                bars(study),
            ),
        )
        name = str(quantity).removesuffix(":last").replace(":", "-")
        yield from of_panels(f"scaling-{name}", caption, panels)


def _heat_maps(study: Study, stat: str) -> Iterator[Sheet]:
    """Of each series, the first seed at its greatest depth."""
    several_rates = study.groups["lr"].nunique() > 1
    deepest_first = study.runs.sort_values("depth", ascending=False, kind="stable")
    runs = rows(deepest_first.drop_duplicates("series").sort_index())
    names = [run.run for run in runs[:MOST_PANELS]]
    panels = [
        Panel(
            f"{run.series}, {depth_text(run)}" + f", lr {brief(run.lr)}" * several_rates,
            drawing(heat_map, study, stat=stat, run=run.run, scale_of=names),
        )
        for run in runs
    ]
    caption = Caption(
        f"{axis_label(stat)} by sublayer and training step",
        (
            "Each panel is the first seed of a series at its greatest depth, and all have one "
            "colour scale. Red cells are not finite, and white ones are zero.",
        ),
    )
    columns = 2 if len(panels) == 4 else min(len(panels), 3)
    yield from of_panels(f"heat-{stat}", caption, panels, size=(3.7, 2.5), columns=columns)
