"""Saved activations, and statistics of the user's that are computed from them."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import depthscope

TINY = {"width": 16, "ffn": 32, "batch": 4, "seq": 8, "vocab": 8, "quiet": True}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    out = tmp_path_factory.mktemp("saved")
    grid = {"scheme": ["pre-ln", "deepnorm"], "depth": [1, 2, 4], "seed": range(2), "steps": 3}
    depthscope.run(**grid, out=out, **TINY)  # a study that was first run without them
    depthscope.run(**grid, save_activations=True, out=out, **TINY)
    return out


def test_an_added_statistic_equals_the_built_in_one_everywhere(folder):
    study = depthscope.load(folder)
    assert study.add_statistic("my variance", lambda x: x.var(dtype=np.float64)) is study
    study.add_statistic("length", np.linalg.norm, of="gradient", reduce="ratio")

    layers = study.layers()
    np.testing.assert_allclose(layers["my variance"], layers["stream_variance"], rtol=1e-5)
    np.testing.assert_allclose(layers["length"], layers["stream_grad_norm"], rtol=1e-5)
    for own, built_in in [
        ("my variance:last", "stream_variance:last"),
        ("length:ratio", "stream_grad_norm:ratio"),
    ]:
        for table in (study.fits, study.points):
            a, b = (table[table["quantity"] == name] for name in (own, built_in))
            a, b = (t.drop(columns="quantity").reset_index(drop=True) for t in (a, b))
            assert len(a) > 0
            pd.testing.assert_frame_equal(a, b, check_exact=False, atol=1e-4, rtol=1e-3)

    last = layers[(layers["step"] == 0) & (layers["layer"] == 2 * layers["depth"] - 1)]
    means = last.groupby(["scheme", "depth"])["stream_variance"].mean()
    own = study.stats[study.stats["quantity"] == "my variance:last"]
    own = own.set_index(["scheme", "depth"])["value"].sort_index()
    np.testing.assert_allclose(own, means, rtol=1e-5)

    one = study.select(scheme="pre-ln", depth=4)
    for draw in (depthscope.layer_profile, depthscope.against_step):
        a, b = (draw(one, stat).lines[0].get_ydata() for stat in ("my variance", "stream_variance"))
        np.testing.assert_allclose(a, b, rtol=1e-5)
    assert depthscope.heat_map(one, "length").collections[0].get_array().shape == (8, 4)
    assert "slope" in depthscope.scaling(study, "length").get_legend().texts[0].get_text()


def test_the_report_draws_an_added_statistic(folder, tmp_path):
    study = depthscope.load(folder).select(scheme="pre-ln").add_statistic("lowest", np.min)
    page = depthscope.write_report(study, tmp_path).read_text(encoding="utf-8")
    assert all(f'<figure id="{kind}-lowest">' in page for kind in ("layers", "steps"))
    assert (tmp_path / "layers-lowest-last.png").exists()
    own = study.stats[study.stats["quantity"] == "lowest:last"]
    assert list(own["mean"]) == ["arithmetic"] * 3
    assert (own["value"] < 0).all()


def test_the_function_gets_each_saved_output_once(tmp_path):
    chosen = {"activation_layers": [1, "last"], "activation_steps": [3, "last"]}
    study = depthscope.run(scheme="pre-ln", depth=[2, 3], steps=5, **chosen, out=tmp_path, **TINY)
    shapes = []
    study.add_statistic("count", lambda x: shapes.append(x.shape) or len(shapes))
    assert shapes == [(4, 8, 16)] * 8
    known = study.select(depth=3).layers("count").dropna()
    assert known[["step", "layer"]].to_numpy().tolist() == [[3, 1], [3, 5], [5, 1], [5, 5]]
    assert study.stats.query("quantity == 'count:last'")["step"].tolist() == [3, 3]

    run = next(iter(study))
    last = study[run]["stream_max_abs"].sel(step=5, layer=3)
    assert abs(study.activation(run, "last", "last")).max() == last
    with pytest.raises(KeyError, match="sublayer 0 at step 3"):
        study.activation(run, 0, step=3)


def test_a_selection_keeps_its_statistics_to_itself(folder):
    whole = depthscope.load(folder)
    part = (
        whole.select(scheme="deepnorm").add_statistic("peak", np.max).add_statistic("peak", np.ptp)
    )
    assert part.fits.query("quantity == 'peak:last'")["name"].tolist() == ["deepnorm"]
    assert "peak" not in whole.layers()


def test_padding_is_masked(tmp_path):
    for name in ("source", "target"):
        (tmp_path / name).write_text(
            "".join("ab"[: 1 + i % 2] * (1 + i % 3) + "\n" for i in range(200))
        )
    data = {"data": tmp_path / "source", "target_data": tmp_path / "target", "out": tmp_path}
    study = depthscope.run(
        scheme="pre-ln", arch="encoder-decoder", depth=1, save_activations=True, **data, **TINY
    )
    assert study.activation(next(iter(study)), 0).mask.any()
    layers = study.add_statistic("variance", np.var).layers()
    np.testing.assert_allclose(layers["variance"], layers["stream_variance"], rtol=1e-5)
    real = study.activation(next(iter(study)), 0).compressed()
    assert study.add_statistic("median", np.median).layers()["median"][0] == np.median(real)


def test_a_mean_over_seeds_is_arithmetic(tmp_path):
    grid = {"scheme": "pre-ln", "depth": 1, "seed": range(4), "activation_layers": "last"}
    values = iter([0, 0.008, 0.016, 0.04])
    study = depthscope.run(**grid, out=tmp_path, **TINY).add_statistic("a", lambda _: next(values))
    for table in (study.stats, study.points):
        assert table[table["quantity"] == "a:last"]["value"].item() == pytest.approx(0.016)


def test_an_added_statistic_is_typeset(folder):
    study = depthscope.load(folder).add_statistic("My peak", np.max, reduce="mean", step=2)
    for text in (study.to_latex(), study.to_markdown(), study.to_markdown("fits")):
        assert "My peak" in text and "variance" in text
    with pytest.raises(KeyError, match="no run has saved step 77"):
        study.add_statistic("late", np.max, step=77)


def test_the_advice_on_deleted_activations_works(tmp_path):
    grid = {"scheme": "pre-ln", "depth": 1, "save_activations": True, "out": tmp_path}
    study = depthscope.run(**grid, **TINY)
    shutil.rmtree(*tmp_path.glob("*.activations"))
    with pytest.raises(depthscope.DepthscopeError, match="remove its run files"):
        study.add_statistic("peak", np.max)
    Path(study.runs["file"][0]).unlink()
    assert depthscope.run(**grid, **TINY).add_statistic("peak", np.max).added_names == ["peak"]


def test_activations_of_format_2_open():
    study = depthscope.load(Path(__file__).parents[2] / "tests" / "fixtures" / "format-2")
    layers = study.add_statistic("variance", np.var).layers().dropna(subset="variance")
    assert len(layers) == 4
    np.testing.assert_allclose(layers["variance"], layers["stream_variance"], rtol=1e-5)


def test_mistakes_are_named(folder, study, tmp_path):
    with pytest.raises(depthscope.DepthscopeError, match="save_activations=True"):
        study.add_statistic("peak", np.max)
    saved = depthscope.load(folder)
    for name in ("stream_variance", "matrix_std_q", "depth", "step", "../up", "a:b"):
        with pytest.raises(ValueError, match=name):
            saved.add_statistic(name, np.max)
    with pytest.raises(TypeError, match=r"shape \(4, 8\)"):
        saved.add_statistic("peaks", lambda x: x.max(axis=2))
    with pytest.raises(depthscope.DepthscopeError, match="median"):
        saved.add_statistic("peak", np.max, reduce="median")
    assert saved.added_names == []

    copy = depthscope.load(shutil.copytree(folder, tmp_path / "copy"))
    file = Path(copy.runs["file"].iloc[0]).with_suffix(".activations") / "step-0.h5"
    file.write_bytes(file.read_bytes()[:-2000] + bytes(2000))
    with pytest.raises(depthscope.DepthscopeError, match=r"step-0\.h5"):
        copy.add_statistic("peak", np.max, of="gradient")


def test_compare_refuses_added_values_that_do_not_fit(folder, command, tmp_path):
    run = next(iter(depthscope.load(folder)))
    for added, named in [
        ({run: {"mine": [[0, 99, 1]]}}, "sublayer 99"),
        ({run: {"loss": [[0, 0, 1]]}}, "built-in"),
        ({run: [1]}, "added.json"),
    ]:
        (tmp_path / "added.json").write_text(json.dumps(added))
        done = command("compare", folder, "--added", tmp_path / "added.json")
        assert done.returncode == 2
        assert named in done.stderr
