"""The statistics of routers are those of the choices that the model has made."""

import math
from collections import Counter
from functools import partial

import numpy as np
import pytest
import torch
from loops import (
    adam,
    assert_same_bits,
    assert_same_statistics,
    attributes,
    batch_at,
    datasets,
    outcome,
    plain_step,
    train,
    words,
)
from mixtures import CHOSEN, EXPERTS, OPTIONS, family_model, language_step, moe_gpt, top_k
from test_pitfalls import keep_products, with_checkpoints
from torch import nn
from torch.nn import functional
from torch.utils.checkpoint import create_selective_checkpoint_contexts

import depthscope

DEAD = "expert_dead_share"  # It is NaN throughout a short run.


def expected(calls, is_sigmoid=False):
    """By the definitions, token by token, from each micro-batch's logits and choices."""
    loads, of_tokens = Counter(), []
    for logits, choice in calls:
        own = Counter(choice.flatten().tolist())
        loads += own
        for z in logits.reshape(-1, EXPERTS).tolist():
            scores = [1 / (1 + math.exp(-x)) if is_sigmoid else math.exp(x) for x in z]
            p = [score / sum(scores) for score in scores]
            entropy = -sum(x * math.log(x) for x in p)
            balance = EXPERTS * sum(own[i] / own.total() * x for i, x in enumerate(p))
            of_tokens.append((entropy, balance, math.log(sum(map(math.exp, z))) ** 2))
    entropy = -sum(n / loads.total() * math.log(n / loads.total()) for n in loads.values())
    most = math.log(min(EXPERTS, loads.total()))
    means = np.mean(of_tokens, 0)
    return dict(zip(("router_entropy", "router_balance", "router_z"), means, strict=True)) | {
        "expert_max_violation": max(loads.values()) * EXPERTS / loads.total() - 1,
        "expert_idle_share": 1 - len(loads) / EXPERTS,
        "expert_load_entropy": entropy,
        "router_collapse": (most - entropy) / (most - math.log(CHOSEN)),
    }


def assert_recorded(path, layer, want, tolerance=1e-9):
    run = datasets(path)
    assert {name: run[name][0, layer] for name in want} == pytest.approx(want, tolerance)


def router_datasets(path):
    return {n: d for n, d in datasets(path).items() if n.startswith(("router_", "expert_"))}


def noting(model):
    calls = model.h[1].mlp.calls = []
    return calls


def fixed(model, logits):
    """Gives every token these logits."""
    router = model.h[1].mlp.gate.requires_grad_(False)
    router.weight.zero_()
    router.bias.copy_(torch.tensor(logits))
    return model


@pytest.mark.parametrize(
    ("family", "changes"),
    [
        *[(family, {}) for family in OPTIONS if family != "qwen3_5_text"],
        ("deepseek_v3", {"n_group": 1, "topk_group": 1}),
    ],
)
def test_the_routers_of_transformers(family, changes, tmp_path):
    model, unwatched = (family_model(family, **changes) for _ in range(2))
    inputs, choices, outputs = [], [], []
    for block in unwatched.model.layers:
        block.mlp.register_forward_pre_hook(lambda _, args: inputs.append(args[0]))
        block.mlp.experts.register_forward_pre_hook(lambda _, args: choices.append(args[1]))
        block.mlp.register_forward_hook(lambda *call: outputs.append(call[2]))
    routers = [getattr(b.mlp, "gate", None) or b.mlp.router for b in model.model.layers]
    train(None, language_step, 3, unwatched)
    logits = [
        functional.linear(x, router.weight, getattr(router, "bias", None)).detach()
        for x, router in zip(inputs, routers, strict=False)
    ]
    path = train(tmp_path, language_step, 3, model)

    is_deepseek, run = family == "deepseek_v3", datasets(path)
    for block in range(2):
        want = expected([(logits[block], choices[block])], is_sigmoid=is_deepseek)
        output = outputs[block][0] if family == "gpt_oss" else outputs[block]
        want["branch_variance"] = output.var(correction=0).item()
        assert_recorded(path, 2 * block + 1, want, 1e-5)
    if is_deepseek:  # The largest logits would have given other loads.
        naive = expected([(logits[0], logits[0].topk(CHOSEN).indices)])
        assert run["expert_load_entropy"][0, 1] < naive["expert_load_entropy"] - 0.1
    assert len(router_datasets(path)) == 8 and attributes(path)["remarks"] == ""
    assert all(np.isnan(values[:, ::2]).all() for values in router_datasets(path).values())
    assert_same_bits(model, unwatched)


def softmax_first(moe, logits):
    return logits.softmax(-1).topk(CHOSEN, dim=2)


def sigmoid_last(moe, logits):
    values, choice = logits.topk(k=CHOSEN)
    return torch.sigmoid(values), choice


def biased_in_place(moe, logits):
    logits += torch.arange(EXPERTS)
    return top_k(moe, logits)


def biased_sigmoid(moe, logits):
    scores = functional.sigmoid(logits)
    choice = (scores - torch.arange(EXPERTS) / 10).topk(CHOSEN).indices
    return scores.gather(-1, choice), choice


@pytest.mark.parametrize("name", ["gate", "router", "w_g"])
@pytest.mark.parametrize(
    "route", [top_k, softmax_first, sigmoid_last, biased_in_place, biased_sigmoid]
)
def test_hand_written_routers(route, name, tmp_path):
    calls = noting(model := moe_gpt(route, name))
    path = train(tmp_path, steps=1, model=model)
    assert_recorded(path, 3, expected(calls, is_sigmoid="sigmoid" in route.__name__))
    assert all(np.isnan(values[:, :3]).all() for values in router_datasets(path).values())


def test_a_temperature_is_part_of_the_logits(tmp_path):
    calls = noting(model := moe_gpt(lambda moe, logits: softmax_first(moe, logits * 3)))
    path = train(tmp_path, steps=1, model=model)
    assert_recorded(path, 3, expected([(3 * logits, choice) for logits, choice in calls]))


class TwoLayers(nn.Module):
    def __init__(self):
        super().__init__()
        self.hidden, self.out = nn.Linear(16, 8), nn.Parameter(torch.randn(EXPERTS, 8))

    def forward(self, x):
        return self.hidden(x).tanh() @ self.out.to(x).T


class Noisy(nn.Module):
    def __init__(self):
        super().__init__()
        self.clean, self.noise = nn.Linear(16, EXPERTS), nn.Linear(16, EXPERTS)

    def forward(self, x):
        self.logits = self.clean(x)
        return self.logits + torch.randn_like(self.logits) * self.noise(x).sigmoid()


@pytest.mark.parametrize("kind", [TwoLayers, Noisy])
def test_a_router_with_two_matrices(kind, tmp_path):
    calls = noting(model := moe_gpt(name="router"))
    router = model.h[1].mlp.router = kind().double()
    path = train(tmp_path, steps=1, model=model)
    ((logits, choice),) = calls
    assert_recorded(path, 3, expected([(getattr(router, "logits", logits), choice)]))


def test_a_block_that_routes_by_itself(tmp_path):
    def forward(x):
        x = x + block.attn(block.ln_1(x))
        return x + moe.forward(block.ln_2(x))

    calls = noting(model := moe_gpt())
    block, moe = model.h[1], model.h[1].mlp
    del block.mlp
    block.gate, block.experts, block.forward = moe.gate, moe.experts, forward
    assert_recorded(train(tmp_path, steps=1, model=model), 3, expected(calls))


def test_a_collapsed_router(tmp_path):
    path = train(tmp_path, steps=1, model=fixed(moe_gpt(), [2, 1, 0, -1, -99, -99]))
    want = {"router_z": 5.954526, "router_collapse": 1, "expert_load_entropy": math.log(2)}
    assert_recorded(path, 3, want | {"expert_max_violation": 2, "expert_idle_share": 4 / 6}, 1e-6)


@pytest.mark.parametrize("collapses", [True, False])
def test_a_router_that_stays_collapsed_is_warned_of_once(collapses, tmp_path, warned):
    model = fixed(moe_gpt(), [2, 1, 0, 0, 0, 0]) if collapses else moe_gpt()
    path = train(tmp_path, steps=120, model=model, optimizer=adam(model, 1e-3), every=1)
    assert ["experts go unused" in text and "in block 1" in text for text in warned] == [
        True
    ] * collapses
    warned.clear()
    signs = depthscope.load(path).runs["signs"].item()
    assert (signs == "collapsed router, dead experts") == collapses


@pytest.mark.parametrize(("tokens", "collapse"), [(1, math.nan), (2, 1)])
def test_fewer_choices_than_experts(tokens, collapse, tmp_path):
    def step(model, optimizer, batch, watch):
        plain_step(model, optimizer, batch[:tokens, :2], watch)

    run = datasets(train(tmp_path, step, 1, fixed(moe_gpt(), [2, 1, 0, 0, 0, 0])))
    assert run["router_collapse"][0, 3] == pytest.approx(collapse, nan_ok=True)


def test_experts_die_and_revive_and_a_resumed_job_counts_anew(tmp_path):
    """The fair share is 125 tokens, so four recorded steps make 500."""

    def step(model, optimizer, _, watch):
        index = len(done)
        fixed(model, [2, 0, 1, 0, 0, 0] if index == 5 else [2, 1, 0, 0, 0, 0])
        plain_step(model, optimizer, batch_at(index, size=75, length=6), watch)
        done.append(index)

    model, done = moe_gpt(), []
    optimizer = adam(model)
    train(tmp_path, step, 11, model, optimizer, every=1)
    shares = datasets(train(tmp_path, step, 4, model, optimizer, every=1))[DEAD][:, 3]
    unknown = [math.nan] * 3
    np.testing.assert_allclose(6 * shares, [*unknown, 4, 4, 3, 3, 3, 3, 4, 4, *unknown, 4])


def test_micro_batches_count_together_and_evaluation_does_not(tmp_path):
    def step(model, optimizer, batch, watch):
        for part in batch.split([1, 7]):
            model(part).backward()
            model(batch.flip(1))
            with torch.no_grad():
                model(batch.flip(1))
        optimizer.step()

    calls = noting(model := moe_gpt())
    assert_recorded(train(tmp_path, step, 1, model), 3, expected(calls[::3]))


@pytest.mark.parametrize("family", ["qwen3_5_moe_text", "deepseek_v3"])
def test_padding_is_sent_to_no_expert(family, tmp_path):
    def run(padding):
        def step(model, optimizer, batch, watch):
            real = functional.pad(torch.ones_like(batch), (0, padding))
            logits = model(functional.pad(batch, (0, padding), value=3), real).logits[real == 1]
            functional.cross_entropy(logits, batch.flatten()).backward()
            optimizer.step()

        return train(tmp_path, step, 1, family_model(family))

    assert_same_statistics(run(padding=4), run(padding=0), 1e-4, but=[DEAD])


SELECTIVE = partial(create_selective_checkpoint_contexts, keep_products)


@pytest.mark.parametrize(
    "wrap",
    [
        *[
            partial(with_checkpoints, around_hooks=around_hooks, **options)
            for around_hooks in (True, False)
            for options in (
                {"use_reentrant": True},
                {"use_reentrant": False, "context_fn": SELECTIVE},
            )
        ],
        partial(torch.compile, backend="aot_eager"),
    ],
)
def test_checkpointing_and_compiling_count_each_token_once(wrap, tmp_path):
    """The fair share is 64 / 3 tokens, so it takes 24 steps to know the dead experts."""
    model, unwatched = moe_gpt(), moe_gpt()
    path = train(tmp_path, steps=25, model=wrap(model), every=1)
    assert_same_statistics(path, train(tmp_path, steps=25, model=moe_gpt(), every=1), 1e-7)
    assert np.isfinite(datasets(path)[DEAD][:, 3]).argmax() == 23
    train(None, steps=25, model=wrap(unwatched))
    assert_same_bits(model, unwatched)


def test_logits_in_sixteen_bits_are_measured_in_float32(tmp_path):
    calls = noting(model := moe_gpt(dtype=torch.float32))
    model.forward = torch.autocast("cpu", torch.bfloat16)(model.forward)
    path = train(tmp_path, steps=1, model=model)
    assert calls[0][0].dtype == torch.bfloat16
    assert_recorded(path, 3, expected(calls), 1e-5)


def by_sorting(moe, logits):
    values, order = logits.sort(descending=True)
    return values[..., :CHOSEN].softmax(-1), order[..., :CHOSEN]


def experts_choose(moe, logits):
    tokens = logits.topk(2, dim=1).indices
    weights = torch.zeros_like(logits).scatter(1, tokens, 1) * logits.softmax(-1)
    return weights, torch.arange(EXPERTS).expand_as(logits)


def twice(moe, logits):
    return logits.gather(-1, logits.topk(CHOSEN).indices), (-logits).topk(CHOSEN).indices


@pytest.mark.parametrize(
    ("route", "name"),
    [(by_sorting, "gate"), (experts_choose, "gate"), (twice, "gate"), (top_k, "chooser")],
)
def test_routing_that_cannot_be_seen_is_not_guessed(route, name, tmp_path):
    path = train(tmp_path, steps=2, model=moe_gpt(route, name))
    assert router_datasets(path) == {}
    assert "The routing was not seen in 1 of 1 layers with experts." in words("compare", path)


def test_a_dense_model_has_no_router_datasets_and_no_remark(tmp_path):
    path = train(tmp_path, language_step, 1, family_model("qwen3_5_text"))
    assert (router_datasets(path), attributes(path)["remarks"]) == ({}, "")


def assert_matrices(path, layer, matrices):
    """`matrices` has the entries of each label before training."""
    stds = depthscope.load(path)[path.stem]["matrix_std"].isel(step=0, layer=layer)
    want = {label: entries.std(correction=0).item() for label, entries in matrices.items()}
    assert stds.to_series().dropna().to_dict() == pytest.approx(want, 1e-4)


def test_the_matrices_of_a_hybrid_with_a_shared_expert(tmp_path):
    path = train(tmp_path, language_step, 1, family_model("qwen3_5_moe_text"))
    first, second = family_model("qwen3_5_moe_text").model.layers
    delta, attention, moe = first.linear_attn, second.self_attn, first.mlp

    def weights(**modules):
        return {label: module.weight for label, module in modules.items()}

    qkv = dict(zip("qkv", delta.in_proj_qkv.weight.split([4, 4, 12]), strict=True))
    gates = weights(out_gate=delta.in_proj_z, beta=delta.in_proj_b, decay=delta.in_proj_a)
    assert_matrices(path, 0, qkv | gates | weights(o=delta.out_proj))
    q, gate = attention.q_proj.weight.view(3, 2, 8, 16).unbind(1)
    others = weights(k=attention.k_proj, v=attention.v_proj, o=attention.o_proj)
    assert_matrices(path, 2, {"q": q, "out_gate": gate} | others)
    gate, up = moe.experts.gate_up_proj.chunk(2, 1)
    shared = {
        f"shared_{n}": getattr(moe.shared_expert, f"{n}_proj") for n in ("gate", "up", "down")
    }
    others = weights(router=moe.gate, shared_weight=moe.shared_expert_gate, **shared)
    assert_matrices(path, 1, {"gate": gate, "up": up, "down": moe.experts.down_proj} | others)


def test_the_matrices_of_experts_without_telling_names(tmp_path):
    moe = moe_gpt().h[1].mlp
    up, down = (torch.stack([expert[i].weight for expert in moe.experts]) for i in (0, 2))
    path = train(tmp_path, steps=1, model=moe_gpt())
    assert_matrices(path, 3, {"router": moe.gate.weight, "up": up, "down": down})


def test_a_hybrid_lacks_no_attention(tmp_path):
    path = train(tmp_path, language_step, 60, family_model("qwen3_5_text", initializer_range=0.02))
    run = datasets(path)
    assert (np.isfinite(run["attention_max_logit"]) == [False, False, True, False]).all()
    assert np.isfinite(run["stream_grad_norm"]).all() and np.isfinite(run["branch_variance"]).all()
    assert outcome(path).diagnosis == "healthy"
    assert "lacked the no-blocks loss and a recent held-out loss." in outcome(path).reason
