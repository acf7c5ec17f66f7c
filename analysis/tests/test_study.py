import shutil

import numpy as np
import pytest

import depthscope


def test_tables_agree_with_the_run_files(study):
    assert len(study) == 24
    one = study.select(scheme="deepnorm", depth=4, lr=1e-2)
    losses = [one[run].attrs["final_loss"] for run in one]
    group = one.groups.iloc[0]
    assert group["final_loss"] == pytest.approx(np.mean(losses))
    half_width = np.tan(0.475 * np.pi) * abs(losses[0] - losses[1]) / 2
    assert group["final_loss_high"] == pytest.approx(np.mean(losses) + half_width)
    assert study.select(lr=1e30).groups["diverged"].tolist() == [2] * 6
    assert study.select(lr=1e30).groups["final_loss"].isna().all()


def test_a_selected_rate_is_drawn_even_if_it_is_not_the_best(study, tmp_path):
    assert not study.where(lr=1e30).groups["best_rate"].any()
    assert study.select(lr=1e30).groups["best_rate"].all()
    assert study.select(lr=[1e-2, 1e30]).groups["best_rate"].sum() == 6
    depthscope.write_report(study.select(lr=1e30), tmp_path, figures=["loss"])
    assert (tmp_path / "loss.png").exists()


def test_exponent_is_the_mean_of_each_seeds_slope(study):
    last = study.select(scheme="pre-ln", lr=1e-2).layers("stream_variance", step=0)
    last = last[last["layer"] == 2 * last["depth"] - 1]
    slopes = [
        np.polyfit(np.log(seed["depth"]), np.log(seed["stream_variance"]), 1)[0]
        for _, seed in last.groupby("seed")
    ]
    fit = study.fits.query("name == 'pre-ln' and quantity == 'stream_variance:last'")
    assert fit["exponent"].item() == pytest.approx(np.mean(slopes))


def test_tidy_tables_have_a_row_for_each_observation(study):
    one = study.select(scheme="deepnorm", depth=2, lr=1e-2)
    name = next(iter(one))
    run = one[name]
    layers = one.layers().set_index(["run", "step", "layer"])
    assert len(layers) == 2 * run.sizes["step"] * 4
    row = layers.loc[name, 1, 3]
    assert (row["kind"], row["block"]) == ("ffn", 1)
    assert row["matrix_grad_norm_up"] == run["matrix_grad_norm"].sel(step=1, layer=3, matrix="up")
    steps = one.steps().query("run == @name")
    assert one.layers(step="last").equals(one.layers(step=60))
    with pytest.raises(KeyError, match="step 59"):
        one.layers(step=59)
    assert steps["loss"].tolist() == run["loss"].values.tolist()
    assert steps.dropna(subset="model_update")["step"].tolist() == run["step"].values.tolist()


def test_mistakes_are_named(study, grid, tmp_path):
    with pytest.raises(KeyError, match="shceme"):
        study.select(shceme="pre-ln")
    with pytest.raises(KeyError, match="stream_varience"):
        study.select(depth=1).layers("stream_varience")
    with pytest.raises(depthscope.DepthscopeError, match="did you mean 'pre-ln'"):
        depthscope.load(grid, baseline="pre-lm")
    shutil.copy(__file__, tmp_path / "foreign.h5")
    with pytest.raises(depthscope.DepthscopeError, match=r"foreign\.h5"):
        depthscope.load(tmp_path)


def test_select_takes_numbers_or_text(run_study):
    folder = run_study("""
        scheme = "pre-ln"
        depth = [1, 2]
        steps = 1
        lr = [1e-4, 3e-4]
        heads = [2, 4]
        qk_norm = [false, true]
    """)
    study = depthscope.load(folder)
    one = study.select(depth=2, lr=3e-4, heads="4", qk_norm="on")
    assert len(one) == 1
    assert list(study.select(depth="2", lr="3e-4", heads=4.0, qk_norm=True)) == list(one)
    assert list(
        study.select(depth=[2], lr=3 * 1e-4, heads=np.int64(4), qk_norm=True, width=16)
    ) == list(one)
    for where, message in [
        ({"depth": 3}, "depth=3; its values are: 1, 2"),
        ({"heads": [2, 8]}, "heads=8"),
        ({"width": 64}, "width=64; its values are: 16"),
        ({"scheme": "post-ln"}, "pre-ln"),
        ({"seed": 0}, "average over seeds"),
    ]:
        with pytest.raises(KeyError, match=message):
            study.select(**where)


def test_a_study_shows_itself_as_a_table(study, run_study):
    one = study.select(scheme="deepnorm", lr=1e-2)
    for text in (repr(one), one._repr_html_(), one.to_markdown(), one.to_latex()):
        assert "pre-ln" not in text
        assert all(f"{loss:.3f}" in text for loss in one.groups["eval_loss"])
    assert r"\toprule" in one.to_latex()
    labelled = depthscope.load(run_study("label = '<b>x</b>'\nscheme = 'pre-ln'\ndepth = 1"))
    assert "&lt;b&gt;x" in labelled._repr_html_()
