"""A model or token file that cannot serve gives exit code 2 and one line that says why."""

import numpy as np
import pytest
from checkpoints import (
    FAMILIES,
    TOKENS,
    assert_refused,
    copy_of,
    only_run,
    read_tensors,
    write_tensors,
)

NORM = "model.norm.weight"


@pytest.mark.parametrize(
    ("damage", "said"),
    [
        (lambda content: content[:5], "cut short"),
        (lambda content: content[:100], "claims a header"),
        (lambda content: content[:-2], "cut short"),
        (lambda content: b"\xff" * 8 + content[8:], "claims a header"),
        (lambda content: content.replace(b'"shape"', b"'shape'", 1), "not JSON"),
        (lambda content: content.replace(b"[24,16]", b"[25,16]", 1), "not BF16 of the shape"),
        (lambda content: content.replace(b"[24,16]", b"[-4,16]", 1), "is described as"),
        (lambda content: content.replace(b"[0,768]", b"[2,770]", 1), "starts at byte 2"),
        (lambda content: b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
    ],
)
def test_a_cut_or_lying_header(command, tmp_path, damage, said):
    file = copy_of("olmo2", tmp_path) / "model.safetensors"
    file.write_bytes(damage(file.read_bytes()))
    assert_refused(command("plan", "--pretrained", file.parent, *TOKENS), str(file), said)


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({NORM: None}, "lacks the tensor norm.weight"),
        ({NORM: ("BF16", [4, 4], bytes(32))}, "has the shape [4,4], but config.json implies [16]"),
        ({NORM: ("I8", [16], bytes(16))}, '"I8", but must be'),
        ({"model.norm.bias": ("BF16", [16], bytes(32))}, '"model.norm.bias", which is not part of'),
    ],
)
def test_a_tensor_that_does_not_fit(command, tmp_path, changes, said):
    file = copy_of("qwen2", tmp_path) / "model.safetensors"
    write_tensors(file, {n: t for n, t in (read_tensors(file) | changes).items() if t})
    done = command("run", "--pretrained", file.parent, *TOKENS, "--out", tmp_path / "out")
    assert_refused(done, said)


@pytest.mark.parametrize(
    ("name", "tensor", "said"),
    [
        ("mixtral", "block_sparse_moe.experts.2.w2.weight", "block_sparse_moe.experts.2.w2"),
        ("qwen3_5_moe_text", "mlp.experts.gate_up_proj", "mlp.experts."),
    ],
)
def test_a_missing_expert(command, tmp_path, name, tensor, said):
    file = copy_of(name, tmp_path) / "model.safetensors"
    tensors = read_tensors(file)
    write_tensors(file, {n: t for n, t in tensors.items() if not n.endswith(f".1.{tensor}")})
    done = command("plan", "--pretrained", file.parent, *TOKENS)
    assert_refused(done, f"lacks the tensor layers.1.{said}")


@pytest.mark.parametrize(
    ("family", "nearest"), [("gemma3n_text", "gemma3_text"), ("deepseek_v3", "llama")]
)
def test_an_unknown_family_is_shown_two_ways_on(command, tmp_path, family, nearest):
    done = command("plan", "--config", copy_of("llama", tmp_path, model_type=family))
    assert_refused(done, f'model_type is "{family}"', f"nearest is {nearest}.", "depthscope.watch")


def test_missing_shards_and_pickles(command, tmp_path):
    copy = copy_of("llama", tmp_path)
    shard = max(copy.glob("*.safetensors"))
    shard.unlink()
    assert_refused(command("plan", "--pretrained", copy, *TOKENS), shard.name)
    index = copy / "model.safetensors.index.json"
    index.write_text('{"weight_map": {"a": "../model.safetensors"}}')
    refusal = "not the name of a file in the same folder"
    assert_refused(command("plan", "--pretrained", copy, *TOKENS), refusal)
    index.rename(copy / "pytorch_model.bin")
    assert_refused(command("plan", "--pretrained", copy, *TOKENS), "pickle")


@pytest.mark.parametrize(
    ("name", "config", "said"),
    [
        ("llama", {"is_causal": False}, "is_causal"),
        ("llama", {"hidden_act": "relu2"}, 'hidden_act is "relu2"'),
        ("llama", {"hidden_size": "wide"}, "hidden_size"),
        ("llama", {"num_hidden_layers": 0}, "num_hidden_layers"),
        ("llama", {"rope_parameters": {"rope_type": "yarn"}}, "factor is null"),
        ("phi3", {"rope_scaling": {"type": "longrope"}}, 'rope_type is "longrope"'),
        ("roberta", {"pad_token_id": -1}, "pad_token_id"),
        ("gpt2", {"scale_attn_by_inverse_layer_idx": True}, "scale_attn_by_inverse_layer_idx"),
        ("bert", {"position_embedding_type": "relative_key"}, "position_embedding_type"),
        ("gemma2", {"layer_types": ["full_attention", "linear_attention"]}, "layer_types"),
        ("olmo3", {"layer_types": ["full_attention"]}, "one entry per block"),
        ("olmo3", {"layer_types": "full_attention"}, "must be a list"),
        ("qwen3_5_text", {"layer_types": ["sliding_attention"] * 2}, 'is "sliding_attention"'),
        ("smollm3", {"no_rope_layers": [1, 0, 1]}, "no_rope_layers is [1,0,1]"),
        ("smollm3", {"no_rope_layers": [1, 2]}, "no_rope_layers is 2"),
        ("qwen3_moe", {"mlp_only_layers": 0}, "mlp_only_layers is 0, but must be a list"),
        ("olmoe", {"num_experts_per_tok": 4}, "--top-k is 4"),
    ],
)
def test_what_a_config_asks_for_is_refused_by_name(command, tmp_path, name, config, said):
    assert_refused(command("plan", "--config", copy_of(name, tmp_path, **config)), said)


@pytest.mark.parametrize(
    ("name", "flags", "said"),
    [
        ("llama", [], "needs --data"),
        ("llama", ["--data", __file__], "has no tokenizer.json"),
        ("llama", [*TOKENS, "--data", __file__, "--tokenizer", __file__], "give only one"),
        ("llama", [*TOKENS, "--depth", 3], "--depth is 3, but the weights"),
        ("llama", [*TOKENS, "--width", 32], "--width is 32, but the weights"),
        ("llama", [*TOKENS, "--scheme", "rezero"], "no weights for the parameter"),
        ("llama", [*TOKENS, "--scheme", "post-ln"], "model.norm.weight"),
        ("llama", [*TOKENS, "--seq", 80], "has 800 tokens, but --seq 80 needs 810"),
        ("gpt2", [*TOKENS, "--seq", 41], "learned positions for 40 tokens"),
        ("roberta", [*TOKENS, "--seq", 39], "learned positions for 38 tokens"),
        ("gpt2/config.json", TOKENS, "give a folder"),
        ("gpt2", [*TOKENS, "--mup-base-width", 16], "--mup-base-width is 16, but the weights"),
        ("gpt2", [*TOKENS, "--embedding-scale", "sqrt-width"], "--embedding-scale is sqrt-width"),
        ("llama", [*TOKENS, "--rope-layout", "pairs"], "--rope-layout is pairs"),
        ("llama", [*TOKENS, "--eps", 0.1], "--eps is 0.1"),
        ("llama", [*TOKENS, "--proxy-width", 8], "--proxy-width is 8"),
        ("roberta", [*TOKENS, "--pad-token", 3], "--pad-token is 3"),
        ("bert", [*TOKENS, "--mask-token", 24], "--mask-token"),
        ("absent", TOKENS, "neither an existing path"),
    ],
)
def test_flags_that_contradict_a_checkpoint(command, name, flags, said):
    assert_refused(command("plan", "--pretrained", FAMILIES / name, *flags), said)


def test_every_key_that_is_not_implemented_is_in_the_one_message(command, tmp_path):
    config = {"hidden_act": "relu2", "is_causal": False, "rope_scaling": {"type": "longrope"}}
    assert_refused(
        command("plan", "--config", copy_of("llama", tmp_path, **config)),
        *config.keys() - {"rope_scaling"},
        "longrope",
    )


def test_quantisation_matters_only_to_the_weights(command, tmp_path):
    copy = copy_of("llama", tmp_path, quantization_config={"bits": 4})
    assert command("plan", "--config", copy).returncode == 0
    assert_refused(command("plan", "--pretrained", copy, *TOKENS), "quantization_config")


def test_an_adapter_a_pickle_and_a_missing_head_are_named(command, tmp_path):
    copy = copy_of("bert", tmp_path)
    file = copy / "model.safetensors"
    write_tensors(file, {n: t for n, t in read_tensors(file).items() if not n.startswith("cls.")})
    assert_refused(command("plan", "--pretrained", copy, *TOKENS), "no masked-LM head")
    (copy / "adapter_config.json").write_text("{}")
    assert_refused(command("plan", "--pretrained", copy, *TOKENS), "merge it")
    (copy / "config.json").unlink()
    assert_refused(command("plan", "--pretrained", copy, *TOKENS), "merge it")
    (tmp_path / "x.pt").write_bytes(bytes(2 << 20))
    for flag in ("--pretrained", "--config"):
        assert_refused(command("plan", flag, tmp_path / "x.pt", *TOKENS), "safetensors")


def test_a_config_is_no_study_file(command):
    assert_refused(command("run", FAMILIES / "llama" / "config.json"), "give --config")


@pytest.mark.parametrize(
    ("ids", "said"),
    [
        (np.arange(900) % 25, "token id 24, but the vocabulary ends at 23"),
        (np.array([1, -1] * 400, np.int16), "index 1"),
        (np.ones(900, np.float32), "integers"),
        (np.ones(900, ">i4"), "little-endian"),
        (np.ones((30, 30), np.int32).T, "column-major"),
        (np.array([{"a": 1}]), "integers"),
    ],
)
def test_bad_token_ids(command, tmp_path, ids, said):
    np.save(tmp_path / "ids.npy", ids)
    done = command("plan", "--config", FAMILIES / "llama", "--tokens", tmp_path / "ids.npy")
    assert_refused(done, "ids.npy", said)


def test_a_run_is_not_repeated_on_other_weights(command, tmp_path):
    file = copy_of("qwen2", tmp_path) / "model.safetensors"
    with only_run(command, tmp_path / "out", "--pretrained", file.parent, *TOKENS) as run:
        path = run.filename
    assert "1 complete" in command("plan", path, "--out", tmp_path / "out").stdout
    write_tensors(file, read_tensors(file) | {NORM: ("BF16", [16], bytes(32))})
    assert_refused(command("plan", path), "has changed since")
