"""Other libraries' models are taken apart without help, and measured as they are."""

import numpy as np
import pytest
import timm
import torch
import transformers
from loops import (
    VOCAB,
    adam,
    assert_same_bits,
    assert_same_statistics,
    attributes,
    batch_at,
    command,
    datasets,
    gpt,
    outcome,
    train,
)
from torch import nn
from torch.nn import functional

import depthscope

SIZES = {"vocab_size": VOCAB, "hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
SIZES |= {"pad_token_id": 0, "bos_token_id": 0, "eos_token_id": 0}
LLAMA = SIZES | {"intermediate_size": 24, "num_key_value_heads": 1, "head_dim": 8}
EXPERTS = LLAMA | {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 12}
USUAL = {"q", "k", "v", "o", "up", "down"}
# A family's options, its matrices, and the module whose input is the stream after attention.
FAMILIES = {
    "gpt2": (SIZES, USUAL, "ln_2"),
    "opt": (SIZES | {"ffn_dim": 24, "word_embed_proj_dim": 16}, USUAL, "final_layer_norm"),
    "llama": (LLAMA, USUAL | {"gate"}, "post_attention_layernorm"),
    "phi3": (LLAMA, USUAL | {"gate"}, "post_attention_layernorm"),
    "gemma2": (LLAMA, USUAL | {"gate"}, "pre_feedforward_layernorm"),
    "olmo2": (LLAMA, USUAL | {"gate"}, "mlp"),
    "qwen3_moe": (EXPERTS, USUAL | {"gate", "router"}, "post_attention_layernorm"),
    "bloom": (SIZES, {"qkv", "o", "up", "down"}, "post_attention_layernorm"),
    "bert": (SIZES | {"intermediate_size": 24, "is_decoder": True}, USUAL, "intermediate"),
    "gpt_neox": (SIZES | {"intermediate_size": 24}, {"qkv", "o", "up", "down"}, None),
    "phi": (SIZES | {"intermediate_size": 24}, USUAL, None),
}


def language_model(family, **more):
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(family, **FAMILIES[family][0])
    return transformers.AutoModelForCausalLM.from_config(config, **more).eval()


def update(model, optimizer, loss, watch):
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    watch.log(loss)


def language_step(model, optimizer, batch, watch):
    update(model, optimizer, model(batch, labels=batch, use_cache=False).loss, watch)


def matrices_with_values(path):
    run = depthscope.load(path)[path.stem]
    known = run["matrix_grad_norm"].notnull().any(["step", "layer"])
    return set(run["matrix"][known].values)


def inputs_of(model, suffix, call):
    """Independently of the watch: what enters the modules of that name, with its gradient."""
    seen = []
    parts = [
        m for n, m in model.named_modules() if n.endswith(f".{suffix}") and any(map(str.isdigit, n))
    ]
    handles = [
        part.register_forward_pre_hook(lambda _, args: seen.append(args[0])) for part in parts
    ]
    loss = call()
    for handle in handles:
        handle.remove()
    return seen, torch.autograd.grad(loss, seen)


@pytest.mark.parametrize("family", FAMILIES)
def test_language_models_of_transformers(family, tmp_path):
    _, matrices, after_attention = FAMILIES[family]
    model, batch = language_model(family, attn_implementation="eager"), batch_at(0)
    first = model(batch, labels=batch, output_attentions=True, output_hidden_states=True)
    if after_attention:
        streams, gradients = inputs_of(
            model, after_attention, lambda: model(batch, labels=batch).loss
        )
    path = train(tmp_path, language_step, 3, model)
    run = datasets(path)

    assert matrices_with_values(path) == matrices
    entropies = [torch.special.entr(a).sum(-1).mean().item() for a in first.attentions]
    np.testing.assert_allclose(run["attention_entropy"][0, ::2], entropies, 1e-5)
    variances = [x.var(correction=0).item() for x in first.hidden_states]
    np.testing.assert_allclose(run["embedding_variance"][0], variances[0], 1e-5)
    np.testing.assert_allclose(run["stream_variance"][0, 1], variances[1], 1e-5)
    np.testing.assert_allclose(run["output_max_logit"][0], first.logits.max().item(), 1e-3)
    assert np.isfinite(run["branch_variance"]).all() and np.isfinite(run["param_grad_norm"]).all()
    if after_attention:
        variances = [x.var(correction=0).item() for x in streams]
        np.testing.assert_allclose(run["stream_variance"][0, ::2], variances, 1e-5)
        np.testing.assert_allclose(
            run["stream_grad_norm"][0, ::2], [g.norm() for g in gradients], 1e-5
        )
    else:  # Parallel branches have no stream between them.
        assert np.isnan(run["stream_variance"][:, ::2]).all()
    outside = sum(
        run[name] ** 2 for name in run if name.endswith("_grad_norm") and run[name].ndim == 1
    )
    np.testing.assert_allclose(
        (run["param_grad_norm"] ** 2).sum(1) + outside, run["grad_norm"] ** 2, 1e-5
    )

    unwatched = language_model(family, attn_implementation="eager")
    train(None, language_step, 3, unwatched)
    assert_same_bits(model, unwatched)
    if not after_attention:
        command("plot", path)


@pytest.mark.parametrize("family", ["gpt2", "llama"])
@pytest.mark.parametrize("reentrant", [False, True])
def test_fused_attention_and_checkpointing_in_transformers(family, reentrant, tmp_path):
    def run(model):
        for module in model.train().modules():
            if isinstance(module, nn.Dropout):
                module.p = 0
        return train(tmp_path, language_step, 3, model)

    fused = language_model(family, attn_implementation="sdpa")
    fused.gradient_checkpointing_enable({"use_reentrant": reentrant})
    assert_same_statistics(
        run(fused), run(language_model(family, attn_implementation="eager")), 1e-4
    )


@pytest.mark.parametrize("implementation", ["eager", "sdpa"])
@pytest.mark.parametrize("side", ["left", "right"])
def test_padding_is_left_out(implementation, side, tmp_path):
    def run(padding):
        def step(model, optimizer, batch, watch):
            sides = (padding, 0) if side == "left" else (0, padding)
            real = functional.pad(torch.ones_like(batch), sides)
            logits = model(functional.pad(batch, sides, value=3), real).logits[real == 1]
            update(model, optimizer, functional.cross_entropy(logits, batch.flatten()), watch)

        return train(tmp_path, step, 3, language_model("llama", attn_implementation=implementation))

    assert_same_statistics(run(padding=4), run(padding=0), 1e-4)


def test_an_encoder_decoder(tmp_path):
    config = transformers.T5Config(
        vocab_size=VOCAB,
        d_model=16,
        d_kv=8,
        d_ff=24,
        num_layers=3,
        num_decoder_layers=2,
        num_heads=2,
        decoder_start_token_id=0,
    )
    path = train(tmp_path, language_step, 25, transformers.T5ForConditionalGeneration(config))
    run = depthscope.load(path)[path.stem]
    assert list(run["kind"].values) == ["attn", "ffn"] * 3 + ["attn", "cross", "ffn"] * 2
    assert run["stream_grad_norm"].notnull().all() and run["branch_variance"].notnull().all()
    assert (run["attention_max_logit"].notnull() == (run["kind"] != "ffn")).all()
    assert "3+2 blocks" in command("compare", path)


def test_a_block_that_is_called_several_times(tmp_path):
    def step(model, optimizer, batch, watch):
        update(model, optimizer, model(batch, labels=batch).loss, watch)

    config = transformers.AlbertConfig(embedding_size=8, intermediate_size=24, **SIZES)
    model = transformers.AlbertForMaskedLM(config).eval()
    first, *later = model(batch_at(0), output_hidden_states=True).hidden_states
    run = datasets(train(tmp_path, step, model=model))
    assert run["embedding_variance"][0] == pytest.approx(first.var(correction=0).item(), 1e-4)
    assert run["stream_mean"][0, -1] == pytest.approx(torch.stack(later).mean().item(), abs=1e-6)
    assert run["stream_max_abs"][0, -1] == pytest.approx(torch.stack(later).abs().max().item())


def test_a_convolutional_stream_gets_no_statistics(tmp_path, warned):
    def step(model, optimizer, _, watch):
        update(model, optimizer, model(torch.randn(2, 3, 96, 96)).square().mean(), watch)

    path = train(tmp_path, step, 2, timm.models.ConvNeXt(depths=(1,) * 4, dims=(8, 16, 16, 16)))
    assert "a stream of the shape [..., width]" in warned.pop(0)
    assert "stream_variance" not in datasets(path)


class Encoder(nn.Module):
    def __init__(self, batch_first, norm_first):
        super().__init__()
        torch.manual_seed(0)
        self.embed, self.out = nn.Embedding(VOCAB, 16), nn.Linear(16, VOCAB)
        layer = nn.TransformerEncoderLayer(
            16, 2, 24, 0, batch_first=batch_first, norm_first=norm_first
        )
        self.encoder = nn.TransformerEncoder(layer, 2, enable_nested_tensor=False)
        self.swap = (lambda x: x) if batch_first else (lambda x: x.transpose(0, 1))

    def forward(self, tokens, padding=0):
        is_padding = functional.pad(torch.zeros_like(tokens), (0, padding), value=1) == 1
        x = self.swap(self.embed(functional.pad(tokens, (0, padding))))
        x = self.encoder(x, src_key_padding_mask=is_padding if padding else None)
        logits = self.swap(self.out(x))[~is_padding]
        return functional.cross_entropy(logits, tokens.flatten())


@pytest.mark.parametrize("norm_first", [False, True])
def test_the_encoder_of_torch_in_either_layout_and_with_padding(norm_first, tmp_path):
    def padded(model, optimizer, batch, watch):
        update(model, optimizer, model(batch, padding=3), watch)

    model = Encoder(True, norm_first).double()
    block = model.encoder.layers[0]
    x = model.embed(batch_at(0))
    attended, weights = block.self_attn(
        *[block.norm1(x) if norm_first else x] * 3, average_attn_weights=False
    )
    stream = x + attended if norm_first else block.norm1(x + attended)

    plain = train(tmp_path, model=model)
    run = datasets(plain)
    assert run["stream_variance"][0, 0] == pytest.approx(stream.var(correction=0).item())
    assert run["branch_variance"][0, 0] == pytest.approx(attended.var(correction=0).item())
    entropy = torch.special.entr(weights).sum(-1).mean().item()
    assert run["attention_entropy"][0, 0] == pytest.approx(entropy)
    assert matrices_with_values(plain) == USUAL
    assert_same_statistics(
        train(tmp_path, padded, model=Encoder(False, norm_first).double()), plain
    )


def pictures(step, size=16):
    """The class is the brightest of three colours."""
    draws = torch.Generator().manual_seed(step)
    labels = torch.randint(3, (16,), generator=draws)
    tint = functional.one_hot(labels, 3)[..., None, None]
    return torch.randn(16, 3, size, size, generator=draws) + tint, labels


def vision_model(name):
    torch.manual_seed(0)
    if name == "transformers":
        sizes = {
            "hidden_size": 32,
            "num_hidden_layers": 3,
            "num_attention_heads": 2,
            "intermediate_size": 48,
        }
        config = transformers.ViTConfig(image_size=16, patch_size=4, num_labels=3, **sizes)
        return transformers.ViTForImageClassification(config)
    if name == "swin":
        sizes = {"embed_dim": 16, "depths": (2, 1), "num_heads": (2, 2), "window_size": 2}
        return timm.models.SwinTransformer(16, 2, num_classes=3, drop_path_rate=0, **sizes)
    sizes = {"embed_dim": 32, "depth": 3, "num_heads": 2, "init_values": 0.5}
    return timm.models.VisionTransformer(16, 4, num_classes=3, **sizes)


def watch_vision(name, late_rate, out):
    steps = iter(range(1000))

    def step(model, optimizer, _, watch):
        images, labels = pictures(index := next(steps))
        optimizer.param_groups[0]["lr"] = 1e-3 if index < 80 else late_rate
        logits = model(images)
        update(
            model,
            optimizer,
            functional.cross_entropy(getattr(logits, "logits", logits), labels),
            watch,
        )

    model = vision_model(name)
    return train(out, step, 100, model, torch.optim.AdamW(model.parameters()))


@pytest.mark.parametrize("name", ["timm", "swin", "transformers"])
def test_a_vision_transformer_healthy_and_failing(name, tmp_path, warned):
    path = watch_vision(name, 1e-3, tmp_path)
    run = datasets(path)
    assert run["stream_grad_norm"].shape[1] == 6 and np.isfinite(run["stream_grad_norm"]).all()
    assert np.isfinite(run["attention_max_logit"][:, ::2]).all()
    assert matrices_with_values(path) == USUAL
    assert attributes(path)["baseline_loss"] == pytest.approx(np.log(3), abs=0.01)
    assert (outcome(path).diagnosis, warned) == ("healthy", [])
    assert outcome(watch_vision(name, 10.0, tmp_path)).diagnosis in ("unstable", "dead")
    assert len(warned) == 1


def test_a_model_with_experts_healthy_and_failing(tmp_path, warned):
    for lr, diagnoses in [(1e-2, ["healthy"]), (30.0, ["unstable", "dead"])]:
        model = language_model("qwen3_moe")
        path = train(tmp_path, language_step, 100, model, torch.optim.AdamW(model.parameters(), lr))
        assert outcome(path).diagnosis in diagnoses
    assert len(warned) == 1


class Inline(nn.Module):
    """Its attention is no module of its own."""

    def __init__(self):
        super().__init__()
        self.qkv, self.mix = nn.Linear(16, 48), nn.Linear(16, 16)

    def forward(self, x):
        q, k, v = self.qkv(x).chunk(3, -1)
        return x + self.mix((q @ k.mT).softmax(-1) @ v)


def test_logits_are_taken_before_their_largest_is_subtracted(tmp_path):
    class Shifting(Inline):
        def forward(self, x):
            q, k, v = self.qkv(x).chunk(3, -1)
            logits = q @ k.mT
            return x + self.mix((logits - logits.amax(-1, True)).softmax(-1) @ v)

    def run(kind):
        model = gpt()
        model.h = nn.ModuleList(kind().double() for _ in range(2))
        return train(tmp_path, model=model, steps=1)

    assert_same_statistics(run(Shifting), run(Inline))


def test_blocks_whose_sublayers_cannot_be_told_apart(tmp_path):
    model = gpt()
    model.h = nn.ModuleList(Inline().double() for _ in range(3))
    path = train(tmp_path, model=model, steps=25)
    run = depthscope.load(path)[path.stem]
    assert list(run["kind"].values) == ["block"] * 3
    for name in ("stream_variance", "param_grad_norm", "attention_max_logit"):
        assert run[name].notnull().all()
    assert outcome(path).depth == 3


def test_given_blocks_and_a_stated_mask(tmp_path):
    def step(model, optimizer, batch, watch):
        watch.mask(torch.ones(8, 8).tril())
        update(model, optimizer, model(batch), watch)

    model = gpt(depth=3)
    x = model.h[1](model.h[0](model.wte(batch_at(0)[:, :-1]) + model.wpe.weight))
    run = datasets(train(tmp_path, step, model=model, blocks=model.h[1:]))
    real = x[torch.ones(8, 8).tril() == 1]
    assert run["stream_variance"].shape[1] == 4
    assert run["stream_variance"][0, 1] == pytest.approx(real.var(correction=0).item())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"model": nn.Linear(2, 2)}, "none of the model's parameters"),
        ({"model": "gpt"}, "needs an nn.Module"),
        ({"optimizer": None}, "needs a torch.optim.Optimizer"),
        ({"blocks": [nn.Linear(2, 2)]}, "the model's own modules"),
        ({"blocks": []}, "the model's own modules"),
        ({"every": 0}, "every= must be a whole number from 1"),
        ({"step": 1.5}, "step= must be"),
        ({"no_context_loss": float("nan")}, "no_context_loss= must be"),
        ({"settings": ["lr"]}, "settings= must be a dictionary"),
        ({"logger": "wandb"}, "logger= must be a function"),
    ],
)
def test_bad_arguments_are_named(change, message, tmp_path):
    model = gpt()
    with pytest.raises((ValueError, TypeError), match=message):
        depthscope.watch(**{"model": model, "optimizer": adam(model), "out": tmp_path} | change)


def test_what_cannot_be_watched_is_refused_by_name(tmp_path):
    def refusal(model):
        with pytest.raises(ValueError) as error:
            depthscope.watch(model, adam(model), tmp_path)
        return str(error.value)

    assert "Pass blocks=" in refusal(nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2)))
    assert "nn.DataParallel" in refusal(nn.DataParallel(gpt()))
    partitioned = gpt()
    partitioned.wte.weight.ds_id = 0
    assert "DeepSpeed" in refusal(partitioned)
    assert torch.autograd.backward.__module__ == "torch.autograd"
    assert not hasattr(torch.autograd.backward, "__wrapped__")
