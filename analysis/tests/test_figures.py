import shutil
from dataclasses import replace

import h5py
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import depthscope
from depthscope.figures.panels import split_lines
from depthscope.figures.style import scheme_pen
from depthscope.report.gallery import sheets


def lines(ax):
    handles, labels = ax.get_legend_handles_labels()
    return dict(zip(labels, handles, strict=True))


@pytest.mark.parametrize(
    "draw",
    [
        depthscope.layer_profile,
        depthscope.loss_curves,
        depthscope.against_step,
        depthscope.scaling,
        depthscope.against_depth,
        depthscope.rate_curves,
    ],
)
def test_a_scheme_has_its_colour_on_the_axes_given(study, draw):
    ax = plt.subplots()[1]
    assert draw(study.select(scheme="deepnorm"), ax=ax) is ax
    label, line = next(item for item in lines(ax).items() if item[0].startswith("deepnorm"))
    assert line.get_color() == "#009e73", label


def test_profile_is_the_median_of_the_seeds_inside_their_range(run_study):
    one = depthscope.load(run_study("scheme = 'pre-ln'\ndepth = 4\nseed = [0, 1, 2]"))
    seeds = np.array([one[run]["stream_variance"].sel(step=0) for run in one])
    ax = depthscope.layer_profile(one, "stream_variance")
    np.testing.assert_allclose(lines(ax)["pre-ln"].get_ydata(), np.median(seeds, axis=0))
    assert not np.allclose(np.median(seeds, axis=0), seeds.mean(axis=0))
    assert set(ax.collections[0].get_paths()[0].vertices[:, 1]) == {*seeds.min(0), *seeds.max(0)}


def test_only_values_that_should_exist_are_marked_non_finite(study):
    sound = study.select(scheme="pre-ln", depth=4, lr=1e-2)
    assert "non-finite" not in lines(depthscope.layer_profile(sound, "attention_entropy", "last"))
    broken = study.select(scheme="pre-ln", depth=4, lr=1e30)
    assert "non-finite" in lines(depthscope.layer_profile(broken, "stream_grad_norm", "last"))
    assert "pre-ln (unstable)" in lines(depthscope.loss_curves(broken))
    assert "no final loss" in lines(depthscope.rate_curves(study.select(depth=4)))


def test_a_spike_and_a_dip_survive_among_200000_layers(command, tmp_path):
    shape = ["--width", 2, "--ffn", 2, "--heads", 1, "--batch", 1, "--seq", 2, "--stats", "basic"]
    done = command("run", "--scheme", "pre-ln", "--depth", 100000, *shape, "--out", tmp_path)
    assert done.returncode == 0, done.stderr
    with h5py.File(next(tmp_path.glob("*.h5")), "r+") as file:
        file["stream_variance"][0, [54_321, 123_457]] = [1e-20, 1e20]
    deep = depthscope.load(tmp_path)

    x, y = lines(depthscope.layer_profile(deep))["pre-ln"].get_data()
    assert len(x) < 2000
    assert (x[y.argmin()], y.min(), x[y.argmax()], y.max()) == (54_321, 1e-20, 123_457, 1e20)
    cells = depthscope.heat_map(deep, "stream_variance").collections[0].get_array()
    assert (cells.min(), cells.max()) == (1e-20, 1e20)


@pytest.mark.filterwarnings("error")
def test_values_at_the_ends_of_a_doubles_range_are_drawn(study, tmp_path):
    file = study.select(scheme="pre-ln", depth=4, lr=1e-2).runs["file"].iloc[0]
    with h5py.File(shutil.copy(file, tmp_path), "r+") as run:
        run["stream_grad_norm"][0, :3] = [2.3e-308, 0, 1.7e308]
    ax = depthscope.layer_profile(depthscope.load(tmp_path), "stream_grad_norm")
    ax.figure.canvas.draw()
    assert ax.get_ylim() == pytest.approx((1e-305, 1e305), rel=1e-12, abs=0)
    assert "zero" in lines(ax)


def test_scaling_draws_the_fit_of_compare(study):
    fit = study.fits.query("name == 'pre-ln' and quantity == 'stream_variance:last'").iloc[0]
    ax = depthscope.scaling(study.select(scheme="pre-ln"), "stream_variance")
    assert f"{abs(fit['exponent']):.2f}" in next(iter(lines(ax)))
    ends = next(line for line in ax.lines if list(line.get_xdata()) == [1, 4]).get_ydata()
    assert ends[1] / ends[0] == pytest.approx(4 ** fit["exponent"])


def test_the_map_and_the_dots_show_diagnoses(study):
    cells = [
        text.get_text() for text in depthscope.stability_map(study.select(scheme="pre-ln")).texts
    ]
    assert len(cells) == 6
    assert cells.count("unstable") == 3
    with pytest.raises(ValueError, match="pre-ln, deepnorm"):
        depthscope.stability_map(study)
    assert [text.get_text() for text in depthscope.dot_plot(study).texts].count("unstable") == 6


def test_the_rates_that_fail_get_figures_of_their_own(study):
    sheet = next(s for s in sheets(study.select(depth=2)) if s.name == "unstable-loss")
    assert len(sheet.figure.axes) == 2
    assert any("lr 1e30" in label for label in lines(sheet.figure.axes[0]))


def test_any_numeric_option_is_an_axis(run_study):
    toml = """
        scheme = "pre-ln"
        depth = 1
        steps = 20
        lr = "1e-2..2e-2"
        [[variant]]
        label = "sweep"
        width = [128, 8, 32]
    """
    folder = run_study(toml, ["--ffn", 32, "--batch", 4, "--seq", 8, "--vocab", 8])
    sweep = depthscope.load(folder, against="Width", stats=["final_loss"])
    best = sweep.select(best_rate=1).groups
    x, y = lines(depthscope.against_option(sweep))["sweep"].get_data()
    assert (list(x), list(y)) == ([8, 32, 128], list(best["eval_loss"]))
    assert list(sweep.stats["value"]) == list(sweep.groups["final_loss"])
    curves = next(sheet for sheet in sheets(sweep) if sheet.name == "rates-by-width")
    labels = [label for label in lines(curves.figure.axes[0]) if label.startswith("sweep")]
    assert labels == [f"sweep width={width}" for width in (8, 32, 128)]


def test_many_schemes_stay_apart(study):
    schemes = ["post-ln", "pre-ln", "deepnorm", "deepnorm-skip", *map(str, range(18))]
    crowded = replace(study, schemes=schemes)
    assert len({scheme_pen(crowded, scheme) for scheme in schemes}) == 22
    for _, names in split_lines(pd.DataFrame({"scheme": schemes}), "scheme"):
        assert len({scheme_pen(crowded, name).colour for name in names}) == len(names)


def test_shared_variants_get_a_panel_each():
    table = pd.DataFrame(
        {"scheme": scheme, "series": f"{scheme} / {variant}"}
        for scheme in "abcd"
        for variant in ("sgd", "adam")
    )
    panels = dict(split_lines(table, "series"))
    assert list(panels) == ["sgd", "adam"]
    assert panels["adam"] == ["a / adam", "b / adam", "c / adam", "d / adam"]


def test_a_legend_covers_no_data(study):
    ax = depthscope.rate_curves(study)
    ax.figure.canvas.draw()
    legend = ax.get_legend().get_window_extent()
    assert 0 <= legend.y0 < legend.y1 <= ax.xaxis.label.get_window_extent().y0


def test_lines_of_one_scheme_differ_in_colour_and_users_lines_match(study):
    ax = depthscope.loss_curves(study.select(scheme="pre-ln"))
    colours = [line.get_color() for label, line in lines(ax).items() if label.startswith("pre-ln")]
    assert len(set(colours)) == 6
    assert {colour.upper() for colour in colours} <= set(depthscope.PALETTE)
    with depthscope.style():
        (own,) = plt.subplots()[1].plot([0, 1], **depthscope.line_style(study, "pre-ln"))
    assert own.get_color() == colours[0]


def test_depths_that_were_trained_differently_are_not_joined(run_study):
    folder = run_study("""
        scheme = "pre-ln"
        [[variant]]
        label = "shallow"
        depth = [1, 2]
        steps = 20
        [[variant]]
        label = "longer"
        depth = 3
        steps = 30
        [[variant]]
        label = "faster"
        depth = 4
        steps = 30
        lr = 1e-2
    """)
    ax = depthscope.against_depth(depthscope.load(folder))
    drawn = [list(line.get_xdata()) for line in ax.lines if line.get_marker() == "o"]
    assert [x for x in drawn if x] == [[1, 2], [3], [4]]
    assert ax.get_xticklabels()[-1].get_text() == "4\n30 steps\nlr 0.01"


def test_a_zigzag_becomes_a_line_that_keeps_its_outliers(run_study):
    folder = run_study("scheme = 'deepnorm'\ndepth = 500")
    with h5py.File(next(folder.glob("*.h5")), "r+") as file:
        file["angular_distance"][0] = np.where(np.arange(1000) == 777, 1e9, [1.0, 4.0] * 500)
    ax = depthscope.layer_profile(depthscope.load(folder), "angular_distance")
    assert np.median(lines(ax)["deepnorm"].get_ydata()) == pytest.approx(2)
    assert np.median(abs(np.diff(lines(ax)["deepnorm"].get_ydata()))) < 1e-9
    assert ax.lines[0].get_xydata().tolist() == [[777, 1e9]]


def test_heat_maps_share_a_scale_so_that_healthy_does_not_look_dead(run_study):
    toml = "scheme = ['post-ln', 'deepnorm']\ndepth = 30\nsteps = 20\nlr = 3e-3"
    by_name = {sheet.name: sheet for sheet in sheets(depthscope.load(run_study(toml)))}
    for name in ("heat-stream_grad_norm", "heat-token_similarity"):
        dead, alive = (ax.collections[0] for ax in by_name[name].figure.axes[:2])
        assert dead.get_clim() == alive.get_clim()
        ends = [mesh.norm(mesh.get_array()[:, -1]) for mesh in (dead, alive)]
        assert np.abs(ends[0] - ends[1]).max() > 0.5


def test_a_legend_gives_a_slope_only_where_a_power_law_fits(run_study):
    study = depthscope.load(run_study("scheme = ['post-ln', 'deepnorm']\ndepth = [1, 30, 300]"))
    labels = list(lines(depthscope.scaling(study, "stream_grad_norm:ratio")))
    assert [label.partition(": slope")[:2] for label in labels] == [
        ("post-ln", ""),
        ("deepnorm", ": slope"),
    ]
