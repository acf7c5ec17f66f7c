"""Remakes the tables and figures of results/STUDY from its runs: summarise.py STUDY"""

import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from depth_figure import write_depth_figure
from router_table import write_router_table

import depthscope

RESULTS = Path(__file__).resolve().parent.parent / "results"


@dataclass(frozen=True)
class View:
    """Figures of a part of a study, by the names that `depthscope plot` gives them."""

    figures: list[str]
    prefix: str = ""  # of their files
    where: dict[str, Any] = field(default_factory=dict)


def of_variant(label: str, *figures: str) -> View:
    return View(list(figures), f"{label}-", {"label": label})


@dataclass(frozen=True)
class Summary:
    views: list[View]
    tables: list[str] = field(default_factory=list)  # of `compare`, besides summary.csv
    baseline: str | None = None
    stats: tuple[str, ...] = ()
    step: str | None = None
    against: str | None = None


SUMMARIES = {
    "depth-pays": Summary([], ["gains"]),
    "deep-routers": Summary([View(["layers-router_collapse-last"], where={"adam_eps": 1e-8})]),
    "deep-vit": Summary([], ["gains"]),
    "ten-thousand": Summary([], ["gains"]),
    "stability-map-wide": Summary([View(["stability-map"])], ["rates", "best-pairs"], "pre-ln"),
    "proxy": Summary([], ["rates"]),
    "proxy-branches": Summary([], ["rates"]),
    "narrow-models": Summary(
        [View(["rates-by-width", "scaling-interpolated_lr"])],
        ["rates", "fits", "best-pairs"],
        baseline="pre-ln",
        stats=("interpolated_lr",),
        against="width",
    ),
    "signal": Summary(
        [
            View(
                [
                    "scaling-stream_variance",
                    "scaling-matrix_grad_norm_down",
                    "layers-token_similarity",
                ]
            )
        ],
        ["fits", "points"],
    ),
    "model-update": Summary(
        [View(["scaling-model_update"])], ["fits", "points"], stats=("model_update",)
    ),
    "post-ln-failure": Summary(
        [
            View(
                ["loss", "steps-model_update", "steps-norm_input_norm", "steps-stream_grad_norm"],
                where={"lr": 2e-3},
            )
        ]
    ),
    "stability-map": Summary(
        [View(["stability-map", "depth-eval_loss"], where={"steps": 1000})],
        ["rates", "fits", "best-pairs"],
        baseline="pre-ln",
        stats=("interpolated_lr",),
    ),
    "alpha-beta": Summary(
        [
            View(
                ["rates"],
                where={
                    "steps": 400,
                    "scheme": ["deepnorm", "alpha-only", "beta-only", "beta-on-attn", "n-of-6"],
                },
            )
        ],
        ["rates", "best-pairs"],
        baseline="deepnorm",
    ),
    "two-forms": Summary(
        [of_variant("loss", "differences"), of_variant("update", "scaling-model_update")],
        ["fits", "pairs"],
        baseline="deepnorm",
    ),
    "catalogue": Summary(
        [
            View(["differences"], where={"depth": 48, "steps": 400, "diagnosis": "healthy"}),
            of_variant("probed", "signal"),
            of_variant("norms", "summary"),
        ],
        ["rates", "best-pairs"],
        baseline="pre-ln",
    ),
    "deep-text": Summary([View(["loss"])]),
    "looped-blocks": Summary(
        [View(["scaling-stream_variance", "rates-by-depth"])],
        ["rates", "fits", "best-pairs"],
        baseline="over-r",
        stats=("stream_variance", "interpolated_lr"),
    ),
    "rounding": Summary(
        [
            View(
                ["depth-eval_loss"],
                where={"steps": 300, "precision": ["float32", "bf16-mixed", "bf16", "fp16"]},
            )
        ],
        ["rounding", "best-pairs"],
        baseline="precision=float32",
    ),
    "hyper-connections": Summary(
        [View(["layers-composite_gain-last", "layers-stream_cosine-last"])],
        ["rates", "best-pairs", "stats"],
        baseline="pre-ln",
        stats=("composite_gain", "composite_grad_gain", "stream_cosine", "stream_cosine:mean"),
        step="last",
    ),
    "muon": Summary(
        [View(["scaling-interpolated_lr", "rates"], where={"steps": 400})],
        ["rates", "fits", "best-pairs"],
        baseline="optimizer=adam",
        stats=("interpolated_lr",),
    ),
    "attention-logits": Summary(
        [View(["rates"])],
        ["rates", "pairs", "stats"],
        baseline="z-loss=0",
        stats=("attention_max_logit:max", "output_max_logit"),
        step="last",
    ),
    "released-models": Summary(
        [View([f"pretrained-{number}" for number in range(5)])], ["pretrained"]
    ),
    "depth-transfer": Summary(
        [View(["rates-by-depth", "scaling-interpolated_lr"])],
        ["rates", "fits", "best-pairs"],
        baseline="pre-ln",
        stats=("interpolated_lr",),
    ),
}


def write_tables(folder: Path, summary: Summary) -> None:
    command = ["depthscope", "compare", str(folder / "runs"), "--format", "csv"]
    flags = {
        "--baseline": summary.baseline,
        "--stat": ",".join(summary.stats),
        "--step": summary.step,
        "--against": summary.against,
    }
    command += [word for flag, value in flags.items() if value for word in (flag, value)]
    for table in ["groups", *summary.tables]:
        rows = subprocess.check_output([*command, "--table", table])
        (folder / f"{'summary' if table == 'groups' else table}.csv").write_bytes(rows)


def write_figures(folder: Path, summary: Summary) -> None:
    study = depthscope.load(
        folder / "runs",
        baseline=summary.baseline,
        stats=summary.stats,
        step=summary.step,
        against=summary.against,
    )
    for view in summary.views:
        with tempfile.TemporaryDirectory() as drawn:
            depthscope.write_report(study.select(**view.where), drawn, figures=view.figures)
            for name in view.figures:
                shutil.copyfile(Path(drawn, f"{name}.png"), folder / f"{view.prefix}{name}.png")


def write_agreement(folder: Path) -> None:
    """Each proxy's best and largest stable learning rate, over those of its real model."""
    rates = depthscope.load(folder / "runs").rates.set_index("label")
    is_proxy = rates["proxy_width"].astype(int) > 0
    table = rates[is_proxy][["width", "proxy_width"]].copy()
    for column in ("best_lr", "largest_stable_lr"):
        table[f"real_{column}"] = rates[~is_proxy][column]
        table[f"{column}_ratio"] = rates[is_proxy][column] / rates[~is_proxy][column]
    table.to_csv(folder / "agreement.csv", float_format="%.3g")


def write_tuning(folder: Path) -> None:
    """The held-out loss at each learning rate that tuned.py tried."""
    runs = depthscope.load(folder / "runs" / "tuning").runs
    columns = ["name", "depth", "lr", "diagnosis", "eval_loss"]
    runs[columns].to_csv(folder / "tuning.csv", index=False, float_format="%.4g")


if __name__ == "__main__":
    write_tables(RESULTS / sys.argv[1], SUMMARIES[sys.argv[1]])
    write_figures(RESULTS / sys.argv[1], SUMMARIES[sys.argv[1]])
    if sys.argv[1].startswith("proxy"):
        write_agreement(RESULTS / sys.argv[1])
    if (RESULTS / sys.argv[1] / "runs" / "tuning").exists():
        write_tuning(RESULTS / sys.argv[1])
    if "gains" in SUMMARIES[sys.argv[1]].tables:
        write_depth_figure(RESULTS / sys.argv[1])
    if sys.argv[1] == "deep-routers":
        write_router_table(RESULTS / sys.argv[1])
