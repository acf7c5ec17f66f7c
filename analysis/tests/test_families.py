"""Every family against values that transformers computed, and what --config makes of one."""

import json

import numpy as np
import pytest
from checkpoints import (
    FAMILIES,
    TOKENS,
    by_block,
    copy_of,
    only_run,
    planned,
    read_tensors,
    write_tensors,
)

import depthscope

EXPECTED = json.loads((FAMILIES / "expected.json").read_text())
# Released configs, with the number of parameters that transformers counts in each language model.
RELEASED = json.loads((FAMILIES.parent / "released.json").read_text())


@pytest.mark.parametrize("steps", [0, 2])
@pytest.mark.parametrize("name", EXPECTED)
def test_a_checkpoint_agrees_with_transformers(command, tmp_path, name, steps):
    flags = [FAMILIES / "study.toml", "--pretrained", FAMILIES / name, "--steps", steps]
    want = EXPECTED[name]
    with only_run(command, tmp_path, *flags, DEPTHSCOPE_PYTHON="/no/python") as run:
        assert run.attrs["parameters"] == want["parameters"]
        assert not {"initial", "final"} & set(run["replay"])
        for stat in ("loss", "grad_norm"):
            np.testing.assert_allclose(run[stat], want[stat][: steps + 1], 2e-5, err_msg=stat)
        for stat in ("stream_variance", "stream_grad_norm", "param_grad_norm"):
            np.testing.assert_allclose(by_block(run, stat), want[stat], 2e-5, err_msg=stat)
        if steps > 0:  # a probe has another held-out batch
            np.testing.assert_allclose(by_block(run, "skip_loss"), want["skip_loss"], atol=1e-5)


def test_a_config_has_as_many_parameters_as_its_checkpoint(command):
    for name, want in EXPECTED.items():
        (run,) = planned(command, "--config", FAMILIES / name / "config.json")
        assert run["parameters"] == want["parameters"], name


@pytest.mark.parametrize("name", RELEASED)
def test_a_released_config_has_its_number_of_parameters(command, tmp_path, name):
    (tmp_path / "config.json").write_text(json.dumps(RELEASED[name]["config"]))
    (run,) = planned(command, "--config", tmp_path)
    assert run["parameters"] == RELEASED[name]["parameters"]


def test_irregular_layer_types_become_a_pattern(command, tmp_path):
    types = [f"{kind}_attention" for kind in ("sliding", "sliding", "full", "full", "sliding")]
    flags = ["--config", copy_of("gemma2", tmp_path, num_hidden_layers=5, layer_types=types)]
    with only_run(command, tmp_path / "out", *flags, "--window", 1) as run:
        # In a window of one token, attention has nothing to choose from.
        assert list(run["attention_entropy"][0, ::2] < 1e-4) == [True, True, False, False, True]


def test_the_flags_that_plan_prints_give_the_same_run(command, tmp_path):
    for name in ("gemma2", "llama", "roberta", "gemma3_text", "olmo3", "qwen3_5_moe_text"):
        config = ["--config", FAMILIES / name, *TOKENS]
        flags = planned(command, *config)[0]["model_options"].split()
        with (
            only_run(command, tmp_path / name / "config", *config) as first,
            only_run(command, tmp_path / name / "flags", *flags, *TOKENS) as second,
        ):
            assert first["grad_norm"][0] == second["grad_norm"][0]


def test_fresh_weights_are_drawn_as_transformers_draws_them(command, tmp_path):
    config = copy_of("gpt2", tmp_path, initializer_range=0.05, tie_word_embeddings=False)
    flags = ["--config", config, "--width", 128, "--depth", 8, "--replay"]
    with only_run(command, tmp_path / "out", *flags) as run:
        for name, values in run["replay/initial"].items():
            is_last = name.endswith((".o.weight", ".down.weight"))
            want = 0 if values.ndim == 1 else 0.05 / 4 if is_last else 0.05
            assert np.std(values) == pytest.approx(want, rel=0.05), name
    flags = ["--config", FAMILIES / "olmo2", *TOKENS, "--replay"]
    with only_run(command, tmp_path / "padded", *flags) as run:
        table = run["replay/initial/decoder.embed.weight"][()]
        assert list(np.flatnonzero(~table.any(axis=1))) == [1]


def test_a_narrower_model_keeps_the_heads_and_the_ratios(command):
    flags = ["--config", FAMILIES / "qwen3", "--width", 64, "--depth", "3,9", "--norm", "layer"]
    runs = planned(command, *flags)
    assert [run["depth"] for run in runs] == [3, 9]
    options = runs[0]["model_options"] + " "
    for part in ("--ffn 48 ", "--heads 4 ", "--kv-heads 2 ", "--head-size 24 ", "--qk-norm on "):
        assert part in options
    assert "--norm rms" not in options


def test_every_spelling_of_rope_gives_the_same_run(command, tmp_path):
    rope = json.loads((FAMILIES / "llama" / "config.json").read_text())["rope_parameters"]
    scaling = {
        key.replace("rope_type", "type"): v for key, v in rope.items() if key != "rope_theta"
    }
    older = copy_of("llama", tmp_path, rope_parameters=None, rope_theta=100, rope_scaling=scaling)
    assert len(planned(command, "--config", older, "--config", FAMILIES / "llama")) == 1


def test_a_run_is_named_by_the_weights_whatever_their_files(command, tmp_path):
    def name_of(folder):
        return planned(command, "--pretrained", folder, *TOKENS)[0]["run"]

    copy = copy_of("llama", tmp_path)
    tensors = {}
    for shard in copy.glob("*.safetensors"):
        tensors |= read_tensors(shard)
        shard.unlink()
    write_tensors(copy / "model.safetensors", tensors)
    assert name_of(copy) == name_of(FAMILIES / "llama")
    dtype, shape, values = tensors["lm_head.weight"]
    tensors["lm_head.weight"] = (dtype, shape, values[:-1] + bytes([values[-1] ^ 128]))
    write_tensors(copy / "model.safetensors", tensors)
    assert name_of(copy) != name_of(FAMILIES / "llama")


def test_older_names_and_buffers_change_nothing(command, tmp_path):
    file = copy_of("bert", tmp_path) / "model.safetensors"
    tensors = {"embeddings.position_ids": ("I64", [1], bytes(8))}
    for name, tensor in read_tensors(file).items():
        older = name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta")
        tensors[older.removeprefix("bert.")] = tensor
    write_tensors(file, tensors)
    flags = [FAMILIES / "study.toml", "--pretrained", file.parent]
    with only_run(command, tmp_path / "out", *flags) as run:
        np.testing.assert_allclose(run["loss"], EXPECTED["bert"]["loss"], 2e-5)


def loss_of(command, folder, *flags):
    out = folder / f"out-{len(list(folder.iterdir()))}"
    with only_run(command, out, FAMILIES / "study.toml", "--pretrained", folder, *flags) as run:
        return run["loss"][0]


@pytest.mark.parametrize(
    ("name", "embedding", "head"),
    [
        ("gpt2-large-vocab", "transformer.wte", "lm_head"),
        ("bert", "bert.embeddings.word_embeddings", "cls.predictions.decoder"),
    ],
)
def test_a_stored_head_is_used_if_any_value_differs(command, tmp_path, name, embedding, head):
    tied = copy_of(name, tmp_path / "tied")
    apart = copy_of(name, tmp_path / "apart", tie_word_embeddings=False)
    tensors = read_tensors(tied / "model.safetensors")
    dtype, shape, values = table = tensors[f"{embedding}.weight"]
    want = pytest.approx(EXPECTED[name]["loss"][0], rel=2e-5)

    write_tensors(tied / "model.safetensors", tensors | {f"{head}.weight": table})
    assert loss_of(command, tied) == want
    alone = {key.replace(embedding, head): tensor for key, tensor in tensors.items()}
    write_tensors(tied / "model.safetensors", alone)
    assert loss_of(command, tied) == want

    other = np.frombuffer(values, np.float32).copy()
    other[-2:] = [30, -30]
    for folder in (tied, apart):
        stored = {f"{head}.weight": (dtype, shape, other.tobytes())}
        write_tensors(folder / "model.safetensors", tensors | stored)
    assert loss_of(command, tied) == loss_of(command, apart) != want


@pytest.mark.parametrize("prefix", ["_orig_mod.", "module.", "module._orig_mod."])
def test_the_names_of_a_wrapped_model_load(command, tmp_path, prefix):
    file = copy_of("gpt2", tmp_path) / "model.safetensors"
    write_tensors(file, {prefix + name: tensor for name, tensor in read_tensors(file).items()})
    assert loss_of(command, file.parent) == pytest.approx(EXPECTED["gpt2"]["loss"][0], rel=2e-5)


@pytest.mark.parametrize(
    ("name", "config", "flags"),
    [
        # rope_scaling replaces rope_parameters whole, and the top level fills in the rest.
        (
            "llama",
            {"rope_scaling": {"type": "linear", "factor": 2}, "rope_theta": 7},
            {"--rope-base": 7, "--rope-factor": 2, "--rope-context": None},
        ),
        ("llama", {"rope_theta": 7}, {"--rope-base": 100}),
        ("llama", {"pad_token_id": -1}, {"--pad-token": 23}),
        ("gpt2", {"num_hidden_layers": 5}, {"--depth": 5}),
        ("gpt_neox", {"rope_parameters": None, "rope_theta": 7}, {"--rope-base": None}),
        # Of heads of 8, 3 features are asked for and 4 are rotated, at frequencies 1000^(-2i/3).
        (
            "gpt_neox",
            {"rope_parameters": None, "num_attention_heads": 2}
            | {"rotary_pct": 0.4, "rotary_emb_base": 1000},
            {"--rope-fraction": 0.5, "--rope-base": 10000},
        ),
    ],
)
def test_a_config_is_read_as_transformers_reads_it(command, tmp_path, name, config, flags):
    (run,) = planned(command, "--config", copy_of(name, tmp_path, **config), *TOKENS)
    words = run["model_options"].split()
    got = dict(zip(words[::2], words[1::2], strict=True))
    for flag, want in flags.items():
        assert flag not in got if want is None else float(got[flag]) == pytest.approx(want), flag


def test_a_key_that_transformers_ignores_is_named_and_changes_nothing(command, tmp_path):
    copy = copy_of("llama", tmp_path, max_sequence_length=1024, rope_interleaved=True)
    done = command("plan", "--config", copy, "--config", FAMILIES / "llama")
    assert '"max_sequence_length", "rope_interleaved"' in done.stdout
    assert "1 not started" in done.stdout


def test_a_result_says_how_it_differs_from_the_released_model(command, tmp_path):
    copy = copy_of("mistral", tmp_path, max_position_embeddings=16)
    (copy / "model.safetensors.index.json").write_text("{}")
    done = command("run", "--pretrained", copy, *TOKENS, "--window", 2, "--out", tmp_path / "out")
    answer = " ".join(done.stdout.split())
    assert "Altered by --window 2" in answer and "As released" not in answer
    assert "--seq 32 is beyond the 16 positions" in answer and "the single file was read" in answer


def test_a_config_at_its_own_base_width_is_the_standard_model(command, tmp_path):
    flags = ["--config", FAMILIES / "gemma2", "--steps", 2]
    with (
        only_run(command, tmp_path / "plain", *flags) as plain,
        only_run(command, tmp_path / "mup", *flags, "--mup-base-width", 16) as mup,
    ):
        assert list(plain["loss"]) == list(mup["loss"])


def test_a_proxy_of_a_config_says_what_it_stands_for(command, tmp_path):
    flags = ["--config", FAMILIES / "qwen3", "--proxy-width", 8]
    with only_run(command, tmp_path / "out", *flags) as run:
        assert (run.attrs["width"], run.attrs["proxy_width"]) == (16, 8)
    assert "A proxy with the sizes  --width 8 " in command("plan", *flags).stdout
    study = depthscope.load(tmp_path / "out")
    assert "width 8 for qwen3 of width 16" in study.notes[0]
    assert (
        "A proxy stands in for the real model in 1 run: width 8"
        in depthscope.write_report(study, tmp_path / "report").read_text()
    )


def test_the_report_finds_a_planted_activation_and_an_idle_block(command, tmp_path):
    file = copy_of("gpt2", tmp_path) / "model.safetensors"
    tensors = read_tensors(file)
    for name, (dtype, shape, values) in tensors.items():
        planted = np.frombuffer(values, np.float32).copy()
        if ".h.0." in name and "c_proj" in name:
            planted[:] = 0
        if name.endswith("h.1.mlp.c_proj.bias"):
            planted[5] = 1e4
        tensors[name] = (dtype, shape, planted.tobytes())
    write_tensors(file, tensors)
    models = ["--pretrained", file.parent, "--config", file.parent]
    done = command("run", *models, *TOKENS, "--stats", "all+skip_loss", "--out", tmp_path / "out")
    assert "Massive activations arise in block 1" in done.stdout
    study = depthscope.load(tmp_path / "out")
    (model,) = study.pretrained.itertuples()
    assert (model.massive_from_block, model.max_activation_feature) == (1, 5)
    assert model.negligible_blocks.split()[0] == "0"
    assert study.groups["name"][model.fresh_group] == "gpt2 / config=gpt2"
    released, fresh = depthscope.block_profile(study, "stream_max_abs").lines[:2]
    assert released.get_ydata()[1] > 9e3 > 1 > fresh.get_ydata()[1]
    layers = study.layers("stream_variance", "robust_variance", step=0)
    swamped = layers.loc[layers["stream_variance"].idxmax()]
    assert swamped["stream_variance"] > 1e5 * swamped["robust_variance"]
    page = depthscope.write_report(study, tmp_path / "report").read_text()
    assert "As released, gpt2" in page and 'id="pretrained-0"' in page


@pytest.mark.parametrize("family", ["gpt2", "bert"])
def test_without_queries_the_first_token_gets_an_equal_share(command, tmp_path, family):
    file = copy_of(family, tmp_path) / "model.safetensors"
    tensors = read_tensors(file)
    for name, (dtype, shape, values) in tensors.items():
        if "c_attn" in name or "query" in name:
            tensors[name] = (dtype, shape, bytes(len(values)))
    write_tensors(file, tensors)
    options = ["--pretrained", file.parent, *TOKENS, "--stats", "all+skip_loss"]
    done = command("run", *options, "--out", tmp_path / "out")
    study = depthscope.load(tmp_path / "out")
    (model,) = study.pretrained.itertuples()
    share = f"{100 * model.attention_sink:.1f}%"
    assert f"receives {share}" in " ".join(done.stdout.split())
    assert model.on_attention.endswith(f"would give it {share}.")
    early, late = study.layers("skip_loss", step=0)["skip_loss"][::2]
    assert (model.early_skip_loss, model.late_skip_loss) == pytest.approx((early, late))
    assert early != late


def test_a_pretrained_model_is_held_against_its_own_start(command, tmp_path):
    """Its head knows that only two tokens occur, and large updates make it forget that."""
    file = copy_of("gpt2", tmp_path) / "model.safetensors"
    tensors = read_tensors(file)
    table = np.zeros((24, 16), np.float32)
    table[:2, 0] = 1
    for name, values in [("wte.weight", table), ("ln_f.weight", 0), ("ln_f.bias", 9 * table[0])]:
        dtype, shape, _ = tensors[f"transformer.{name}"]
        tensors[f"transformer.{name}"] = (dtype, shape, np.full(shape, values, "f4").tobytes())
    write_tensors(file, tensors)
    np.save(tmp_path / "two.npy", np.random.default_rng(0).integers(0, 2, 4000))
    flags = ["--tokens", tmp_path / "two.npy", "--steps", 2, "--lr", "1e-5,1", "--out", tmp_path]
    assert command("run", "--pretrained", file.parent, *flags).returncode == 0
    gentle, harsh = depthscope.load(tmp_path).runs.itertuples()
    assert gentle.diagnosis == "undecided"
    assert harsh.diagnosis == "unstable" and "damaged the model" in harsh.reason


def test_under_mup_no_coordinate_grows_with_the_width(command, tmp_path):
    """The coordinate check of Yang et al. (2022), after four updates."""

    def growth(init, base):
        sizes = []
        for width in (32, 512):
            flags = ["--scheme", "pre-ln", "--depth", 2, "--steps", 4, "--lr", 0.01]
            flags += ["--width", width, "--init", init, "--mup-base-width", base]
            with only_run(command, tmp_path / f"{init}-{base}-{width}", *flags) as run:
                by_layer = [np.sqrt(run[s][-1]) for s in ("branch_variance", "stream_variance")]
                logits = [run["output_max_logit"][-1], np.nanmax(run["attention_max_logit"][-1])]
                sizes.append(np.concatenate([*by_layer, logits, [run["model_update"][-1]]]))
        return sizes[1] / sizes[0]

    for init in ("xavier", "normal-all"):
        level = growth(init, 32)
        assert level.max() < 2, init
        assert level[-1] > 0.5, "the features must still learn"
        assert growth(init, 0).max() > 20, init
