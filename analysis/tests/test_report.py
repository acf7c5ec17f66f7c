"""What the report says, and how a browser shows it."""

import json
import os
import re
import shutil
import subprocess
from html import unescape
from pathlib import Path

import pytest

import depthscope

FAMILIES = Path(__file__).resolve().parents[2] / "tests" / "reference" / "families"
SCREEN = (1280, 720)

# The report has no script. This one is added to a copy, and leaves what it measures in the title.
MEASURE = """<script>
onload = () => {
  const seen = tag => [...document.querySelectorAll(tag)].filter(e => e.checkVisibility());
  const answer = document.getElementById("answer");
  const measured = {
    answer: answer.innerText,
    bottom: answer.getBoundingClientRect().bottom,
    figures: seen("figure").map(figure => figure.id),
    tables: seen("table").map(table => table.id),
    captions: [...document.querySelectorAll("figcaption strong")].map(title => title.textContent),
    broken: [...document.images].filter(image => !image.naturalWidth).length,
    requests: performance.getEntriesByType("resource").length,
  };
  document.querySelectorAll("details").forEach(details => details.open = true);
  measured.overflow = document.documentElement.scrollWidth > innerWidth;
  document.title = JSON.stringify(measured);
};
</script>"""


def answer(study):
    findings = (finding for part in study.worded() for finding in part.get("findings", ()))
    return [(finding["conclusion"], finding["evidence"]) for finding in findings]


@pytest.fixture(scope="module")
def browse(tmp_path_factory):
    if shutil.which("chromium") is None:
        assert not os.environ.get("DEPTHSCOPE_REQUIRE_BROWSER"), "chromium is not installed"
        pytest.skip("chromium is not installed")

    def measure(report):
        folder = tmp_path_factory.mktemp("browser")
        (folder / "page.html").write_bytes(report.read_bytes() + MEASURE.encode())
        # The sandbox cannot start for root or in a container, and the page is this test's own.
        flags = ["--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking"]
        flags += [f"--user-data-dir={folder}", "--window-size={},{}".format(*SCREEN), "--dump-dom"]
        dom = subprocess.run(
            ["chromium", *flags, (folder / "page.html").as_uri()],
            capture_output=True,
            encoding="utf-8",
            check=True,
        ).stdout
        page = json.loads(unescape(re.search("<title>(.*?)</title>", dom)[1]))
        assert (page["broken"], page["requests"], page["overflow"]) == (0, 0, False)
        assert page["bottom"] < SCREEN[1]
        assert page["tables"] == ["schemes"]
        assert 3 <= len(page["captions"]) == len(set(page["captions"])) <= 10
        return page

    return measure


@pytest.fixture(scope="module")
def like_the_demo(run_study):
    return depthscope.load(
        run_study("scheme = ['post-ln', 'deepnorm']\ndepth = [2, 100]\nsteps = 60\nlr = 2e-3")
    )


@pytest.fixture(scope="module")
def demo_report(like_the_demo, tmp_path_factory):
    return depthscope.write_report(like_the_demo, tmp_path_factory.mktemp("report"))


def test_the_first_screen_says_why_post_ln_fails(browse, demo_report):
    page = browse(demo_report)
    assert page["answer"].startswith("post-ln is healthy at 2 blocks, but dead at 100 blocks.")
    assert "overwrite the residual stream" in page["answer"]
    assert page["figures"] == ["loss", "layers-token_similarity", "layers-stream_grad_norm-last"]


def test_the_command_and_the_report_give_one_answer(command, like_the_demo, demo_report):
    printed = " ".join(command("compare", *like_the_demo.paths).stdout.split())
    opening = (
        demo_report.read_text(encoding="utf-8").split('id="answer">')[1].split("</section>")[0]
    )
    said = " ".join(unescape(re.sub("<.*?>", "", opening)).split())
    assert printed.startswith(f"Answer {said} Outcome")


def test_a_sweep_leads_with_its_learning_rates(browse, study, tmp_path):
    page = browse(depthscope.write_report(study.select(scheme="deepnorm"), tmp_path))
    assert "the best learning rate is 0.01." in page["answer"]
    assert page["figures"][:2] == ["rates", "stability-map"]


def test_a_checkpoint_leads_with_its_blocks(browse, tmp_path):
    data = {"tokens": FAMILIES / "tokens.npy", "seq": 8, "batch": 2}
    study = depthscope.run(pretrained=FAMILIES / "llama", **data, out=tmp_path)
    page = browse(depthscope.write_report(study, tmp_path))
    assert "As released, llama (pre-ln) has a loss of" in page["answer"]
    assert page["figures"][0] == "pretrained-0"


def test_a_checkpoint_with_few_statistics_has_a_report(tmp_path):
    data = {"tokens": FAMILIES / "tokens.npy", "seq": 8, "batch": 2, "stats": "basic"}
    study = depthscope.run(pretrained=FAMILIES / "llama", **data, out=tmp_path)
    assert '<figure id="pretrained-0"' in depthscope.write_report(study, tmp_path).read_text(
        "utf-8"
    )


def test_the_answers_numbers_are_the_runs(like_the_demo):
    run = like_the_demo[next(iter(like_the_demo.select(scheme="post-ln", depth=100)))]
    degrees = 180 * run["angular_distance"].sel(step=0).mean().item()
    (_, why), (trains, losses), (gains, _) = answer(like_the_demo)
    assert "no clear gain for" in gains
    assert f"by {degrees:.0f}° on average" in why
    assert trains == "deepnorm is healthy at 100 blocks."
    assert (
        f"{like_the_demo.select(scheme='deepnorm', depth=100).groups['eval_loss'].item():.3f}"
        in losses
    )


def test_the_set_up_has_the_equations_and_one_seed_has_no_intervals(demo_report):
    text = unescape(re.sub("<.*?>", "", demo_report.read_text(encoding="utf-8")))
    assert "x ← norm(α·x + f(x))" in text
    assert f"α = {200**0.25:.3g}" in text
    assert "60 steps, the optimiser adam, a learning rate of 0.002" in text
    assert not re.search("95%|±|over seeds", text)


def test_a_rate_that_is_too_high_is_not_blamed_on_the_scheme(run_study):
    study = depthscope.load(run_study("scheme = 'deepnorm'\ndepth = 2\nsteps = 30\nlr = 1e30"))
    ((conclusion, why),) = answer(study)
    assert conclusion == "deepnorm is unstable at 2 blocks."
    assert why == study.groups["reason"].item()


def test_a_probe_whose_tokens_collapse_says_so(run_study):
    study = depthscope.load(run_study("scheme = ['post-ln', 'deepnorm']\ndepth = 30"))
    assert answer(study)[-1][0] == "post-ln shows warning signs."
    assert "tokens of a sequence are nearly identical from the start" in answer(study)[-1][1]


def test_a_sweep_of_an_option_says_what_it_does(run_study):
    folder = run_study("scheme = 'pre-ln'\ndepth = 1\nsteps = 20\nwarmup = [2, 2000]")
    study = depthscope.load(folder, against="warmup")
    short, long = study.groups["eval_loss"]
    assert (
        f"from 2 to 2000, the held-out loss of pre-ln goes from {short:.3f} to {long:.3f}"
        in (answer(study)[-1][0])
    )
