import json
import re
import shutil
import xml.etree.ElementTree as ET
from html import unescape

import h5py

import depthscope
from depthscope.report.gallery import sheets


def test_the_report_holds_the_numbers_of_compare_and_needs_no_other_file(command, grid, tmp_path):
    done = command("plot", grid, "--out", tmp_path / "my report", "--baseline", "pre-ln")
    report = tmp_path / "my report" / "report.html"
    assert (done.returncode, done.stdout, done.stderr) == (0, f"{report}\n", "")
    page = report.read_text(encoding="utf-8")

    sections = re.findall('<(?:h2|section|details) id="(.*?)"', page)
    assert sections == ["answer", "set-up", "figures", "findings", "reproduce"]
    assert all(link.startswith(("data:", "#")) for link in re.findall('(?:src|href)="(.*?)"', page))
    names = set(re.findall('<figure id="(.*?)"', page))
    assert names == {path.stem for path in report.parent.glob("*.png")}
    assert len(names) == 10
    assert names >= {"loss", "stability-map", "differences", "unstable-loss"}
    answer = json.loads(command("compare", grid, "--format", "json").stdout)
    for group in answer["groups"]:
        assert group["diverged"] or f"{group['final_loss']:.3f} ±" in page
    assert answer["runs"][-1]["reason"] in page


def test_a_crowded_figure_says_what_it_leaves_out(run_study):
    eps = [index * 1e-6 for index in range(1, 51)]
    folder = run_study(f"scheme = ['post-ln', 'deepnorm']\ndepth = 1\neps = {eps}")
    differences = next(sheets(depthscope.load(folder, baseline="post-ln")))
    assert "Shown: 48 of 50 settings" in differences.caption.reading
    assert len(differences.figure.axes[0].get_yticks()) == 48


def test_labels_stay_text(command, run_study):
    labels = ["<script>x</script>", r"$\nonsense$ 5%", "_hidden", "=1+1", "Inf"]
    variants = "".join(
        f"[[variant]]\nlabel = '{label}'\neps = {index + 1}e-5\n"
        for index, label in enumerate(labels)
    )
    folder = run_study(f"scheme = 'pre-ln'\ndepth = 2\narch = 'encoder-decoder'\n{variants}")
    done = command("plot", folder, "--format", "svg,pdf", "--figures", "all")
    assert done.returncode == 0, done.stderr

    out = folder / "report"
    page = (out / "report.html").read_text(encoding="utf-8")
    drawn = "".join(ET.parse(out / "layers-stream_variance.svg").getroot().itertext())
    assert "<script>" not in page
    for label in labels:
        assert label in unescape(page)
        assert label in drawn
    assert (out / "signal.pdf").read_bytes().startswith(b"%PDF")
    assert not list(out.glob("*.png"))


def test_a_study_that_is_still_running_is_shown_as_such(command, study, tmp_path):
    for file in study.select(scheme="deepnorm", depth=1, lr=1e-2).runs["file"]:
        with h5py.File(shutil.copy(file, tmp_path), "r+") as run:
            run.attrs["status"] = "interrupted"
    done = command("plot", tmp_path)
    assert done.returncode == 0, done.stderr
    assert "2 runs that had not finished" in (tmp_path / "report" / "report.html").read_text(
        encoding="utf-8"
    )


def test_plot_says_how_to_install_what_is_missing(command, grid, tmp_path):
    # Hides the package however it is installed: an editable install comes before PYTHONPATH.
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.modules['depthscope'] = None")
    for environment in ({"PYTHONPATH": str(tmp_path)}, {"DEPTHSCOPE_PYTHON": str(tmp_path / "no")}):
        done = command("plot", grid, **environment)
        assert done.returncode == 1
        assert "pip install" in done.stderr
        assert "Traceback" not in done.stderr


def test_the_command_says_when_its_evidence_is_one_of_several_seeds(command, tmp_path):
    study = ["--scheme=pre-ln", "--depth=1", "--width=8", "--steps=20", "--lr=1e30"]
    for seeds, says_so in [("0", False), ("0,1", True)]:
        printed = " ".join(
            command("run", *study, "--seed", seeds, "--out", tmp_path).stdout.split()
        )
        assert ("These numbers are from one seed." in printed) == says_so


def test_bad_options_exit_with_2(command, grid):
    for arguments, named in [
        (["plot", grid, "--format", "jpg"], "jpg"),
        (["plot", grid, "--baseline", "nobody"], "nobody"),
        (["plot", grid, "--figures", "loss,los"], "no figure 'los'; it has"),
        (["plot", grid / "missing"], "missing"),
        (["compare", grid, "--step", "-1"], "--step"),
        (["compare", grid, "--stat", "stream_variance:median"], "median"),
        (["compare", grid, "--table", "pairs"], "--baseline"),
    ]:
        done = command(*arguments)
        assert done.returncode == 2
        assert named in done.stderr
