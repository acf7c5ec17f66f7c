"""The ways in which loops differ must not change the statistics."""

import copy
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
    gpt,
    outcome,
    plain_step,
    train,
)
from torch import nn
from torch.utils.checkpoint import (
    CheckpointPolicy,
    checkpoint,
    create_selective_checkpoint_contexts,
)

import depthscope
from depthscope.watching import attention, sums, weights


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    return train(tmp_path_factory.mktemp("reference"))


def keep_products(_context, operation, *_, **__):
    is_product = operation in (torch.ops.aten.addmm.default, torch.ops.aten.bmm.default)
    return CheckpointPolicy.MUST_SAVE if is_product else CheckpointPolicy.PREFER_RECOMPUTE


def with_checkpoints(model, around_hooks, **options):
    """The checkpoint is around the call of a block, as in transformers, or inside it."""
    for block in model.h:
        name = "_call_impl" if around_hooks else "forward"
        setattr(block, name, partial(checkpoint, getattr(block, name), **options))
    return model


@pytest.mark.parametrize("around_hooks", [True, False])
@pytest.mark.parametrize(
    "options",
    [
        {"use_reentrant": True},
        {"use_reentrant": False},
        {
            "use_reentrant": False,
            "context_fn": partial(create_selective_checkpoint_contexts, keep_products),
        },
    ],
)
def test_activation_checkpointing(options, around_hooks, reference, tmp_path):
    model, unwatched = (with_checkpoints(gpt(), around_hooks, **options) for _ in range(2))
    assert_same_statistics(train(tmp_path, model=model), reference)
    train(None, model=unwatched)
    assert_same_bits(model, unwatched)


def scaled_step(scaler, model, optimizer, batch, watch, unscale=False, poison=1.0):
    with torch.autocast("cpu", torch.float16, enabled=poison != 1):
        loss = model(batch)
    scaler.scale(loss * poison).backward()
    if unscale:
        scaler.unscale_(optimizer)
    scaler.step(optimizer)
    scaler.update()
    optimizer.zero_grad()
    watch.log(loss)


@pytest.mark.parametrize(("fused", "unscale"), [(False, False), (False, True), (True, False)])
def test_a_loss_scale_is_taken_out(fused, unscale, tmp_path):
    def at(scale):
        model = gpt(dtype=torch.float32)
        step = partial(scaled_step, torch.amp.GradScaler("cpu", scale), unscale=unscale)
        optimizer = torch.optim.Adam(model.parameters(), 1e-2, eps=1e-4, fused=fused)
        return train(tmp_path, step, model=model, optimizer=optimizer)

    high, plain = at(65536.0), train(tmp_path, model=gpt(dtype=torch.float32))
    assert_same_statistics(high, at(1.0), 1e-6, but=["loss_scale"])
    assert_same_statistics(high, plain, 1e-4, but=["loss_scale", "update_skipped"])
    assert set(datasets(high)["loss_scale"]) == {65536}


@pytest.mark.parametrize("fused", [False, True])
def test_a_skipped_update_is_no_divergence(fused, tmp_path, warned):
    model, scaler = gpt(dtype=torch.float32), torch.amp.GradScaler("cpu", 2.0**21)
    optimizer = torch.optim.Adam(model.parameters(), 1e-2, fused=fused)
    step = partial(scaled_step, scaler, poison=1.0001)
    path = train(tmp_path, step, 80, model, optimizer)
    run = datasets(path)
    skipped = run["update_skipped"] == 1
    assert len(skipped) == 80 and skipped[0]
    assert skipped.sum() == 80 - int(optimizer.state[model.wte.weight]["step"])
    assert (
        np.isinf(run["grad_norm"][skipped]).all() and np.isfinite(run["grad_norm"][~skipped]).all()
    )
    assert (np.isnan(run["stream_grad_norm"]).all(1) == skipped[run["step"]]).all()
    assert attributes(path)["precision"] == "fp16-mixed"
    assert (outcome(path).diagnosis, warned) == ("healthy", [])


def test_autocast_is_measured_in_float32(tmp_path):
    def step(model, optimizer, batch, watch):
        with torch.autocast("cpu", torch.bfloat16):
            loss = model(batch)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        watch.log(loss)

    model, unwatched = gpt(dtype=torch.float32), gpt(dtype=torch.float32)
    path = train(tmp_path, step, 2, model)
    plain = train(tmp_path, steps=2, model=gpt(dtype=torch.float32))
    assert_same_statistics(path, plain, 0.1, but=["stream_max_feature"])
    train(None, step, 2, unwatched)
    assert_same_bits(model, unwatched)


def test_weights_in_sixteen_bits_can_freeze(tmp_path):
    model = gpt(dtype=torch.bfloat16)
    run = outcome(train(tmp_path, steps=30, model=model, optimizer=adam(model, 1e-6)))
    assert run.rule == "frozen_weights"


@pytest.mark.parametrize("logs", ["each", "each share", "after", "last share", "total", "never"])
def test_four_micro_batches_are_one_batch(logs, reference, tmp_path):
    def step(model, optimizer, batch, watch):
        total = 0
        for index, part in enumerate(batch.chunk(4)):
            loss = model(part)
            share = loss / 4
            total += share.item()
            share.backward()
            if index == 3 and logs == "after":
                optimizer.step()
            if logs in ("each", "each share", "after"):
                watch.log(share if logs == "each share" else loss)
        if logs != "after":
            optimizer.step()
        optimizer.zero_grad()
        if logs in ("last share", "total"):
            watch.log(total if logs == "total" else share)

    assert_same_statistics(train(tmp_path, step), reference)


@pytest.mark.parametrize(
    "share", [lambda loss: loss * loss.new_ones(()), lambda loss: (loss / 4).sum() + loss * 0]
)
def test_the_cross_entropy_shows_whether_micro_batches_are_shares(share, reference, tmp_path):
    def step(model, optimizer, batch, watch):
        for part in batch.chunk(4):
            (loss := share(model(part))).backward()
            watch.log(loss)
        optimizer.step()
        optimizer.zero_grad()

    losses = datasets(train(tmp_path, step))["loss"]
    np.testing.assert_allclose(losses, datasets(reference)["loss"], 0.02)


def test_a_short_last_group_of_micro_batches(tmp_path):
    def step(model, optimizer, batch, watch):
        for part in batch.chunk(4)[: 1 if optimizer.state else 4]:
            (model(part) / 4).backward()
        optimizer.step()
        optimizer.zero_grad()

    assert (datasets(train(tmp_path, step))["loss"] > 2).all()


def test_another_models_passes_are_not_ours(reference, tmp_path):
    other = gpt(seed=1)
    its_optimizer = adam(other)
    with depthscope.watch(other, its_optimizer, tmp_path / "other") as its_watch:

        def step(model, optimizer, batch, watch):
            losses = model(batch), other(batch.flip(1)) * 100
            for loss in losses:
                loss.backward()
            for one, own, loss in zip(
                (optimizer, its_optimizer), (watch, its_watch), losses, strict=True
            ):
                one.step()
                one.zero_grad()
                own.log(loss)

        assert_same_statistics(train(tmp_path, step), reference)
    assert (datasets(its_watch.path)["loss"] > 200).all()


def test_parameters_outside_the_optimiser_do_not_count(tmp_path):
    model = gpt()
    run = datasets(train(tmp_path, model=model, optimizer=adam(model.h), every=1))
    np.testing.assert_allclose((run["param_grad_norm"] ** 2).sum(1), run["grad_norm"] ** 2)


@pytest.mark.parametrize("place", range(3))
def test_the_loss_may_be_logged_anywhere_in_the_step(place, reference, tmp_path):
    def step(model, optimizer, batch, watch):
        loss = model(batch)
        actions = [loss.backward, optimizer.step, optimizer.zero_grad]
        actions.insert(place, lambda: watch.log(loss.item() + 1))
        for action in actions:
            action()

    path = train(tmp_path, step)
    assert_same_statistics(path, reference, but=["loss"])
    np.testing.assert_allclose(datasets(path)["loss"], datasets(reference)["loss"] + 1)


def test_gradients_are_measured_before_clipping(tmp_path):
    norms = []

    def step(model, optimizer, batch, watch):
        model(batch).backward()
        norms.append(float(nn.utils.clip_grad_norm_(model.parameters(), 1e-3)))
        optimizer.step()
        optimizer.zero_grad()

    run = datasets(train(tmp_path, step, every=1))
    np.testing.assert_allclose(run["grad_norm"], norms)
    outside = run["embedding_grad_norm"] ** 2 + run["final_norm_grad_norm"] ** 2
    np.testing.assert_allclose((run["param_grad_norm"] ** 2).sum(1) + outside, np.square(norms))


@pytest.mark.parametrize("set_to_none", [True, False])
def test_evaluation_and_abandoned_batches_are_left_out(set_to_none, reference, tmp_path):
    def step(model, optimizer, batch, watch):
        model(batch.flip(1)).backward()
        optimizer.zero_grad(set_to_none)
        for mode in (torch.no_grad, torch.inference_mode, torch.enable_grad):
            with mode():
                model(batch[:3].flip(1))
        loss = model(batch)
        with torch.no_grad():
            model(batch[:2].flip(1))
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        watch.log(loss)

    assert_same_statistics(train(tmp_path, step), reference)


class Awkward(nn.Module):
    """It adds in place, and returns a tuple."""

    def __init__(self, block):
        super().__init__()
        for name, child in block.named_children():
            self.add_module(name, child)

    def forward(self, hidden):
        x = self.attn(self.ln_1(hidden[0] if isinstance(hidden, tuple) else hidden))
        x += hidden[0] if isinstance(hidden, tuple) else hidden
        y = self.mlp(self.ln_2(x))
        y += x
        return y, None


def test_tuples_and_sums_in_place(reference, tmp_path):
    model = gpt()
    model.h = nn.ModuleList(map(Awkward, model.h))
    model.ln_f.register_forward_pre_hook(lambda _, args: args[0][0])
    assert_same_statistics(train(tmp_path, model=model), reference)


def test_several_optimisers_and_a_closure(reference, tmp_path):
    model = gpt()
    inside = list(model.h.parameters())
    outside = [p for p in model.parameters() if not any(p is q for q in inside)]
    optimizers = [torch.optim.Adam(group, 1e-2, eps=1e-4) for group in (outside, inside)]

    def step(model, _, batch, watch):
        loss = optimizers[0].step(lambda: (loss := model(batch), loss.backward())[0])
        optimizers[1].step()
        model.zero_grad()
        watch.log(loss)

    assert_same_statistics(train(tmp_path, step, model=model, optimizer=optimizers), reference)


def test_frozen_blocks_get_no_zeros(tmp_path):
    model = gpt(depth=3)
    for part in (model.wte, model.wpe, model.h[0]):
        part.requires_grad_(False)
    run = datasets(train(tmp_path, model=model))
    for name in ("stream_grad_norm", "param_grad_norm", "update_ratio"):
        assert np.isnan(run[name][1:, :2]).all() and (run[name][1:, 2:] > 0).all()
    assert np.isfinite(run["stream_variance"]).all()


@pytest.mark.parametrize(
    ("how", "backend"),
    [
        ("before", "inductor"),
        ("after", "inductor"),
        ("after a step", "aot_eager"),
        ("in place", "aot_eager"),
        ("blocks", "aot_eager"),
    ],
)
def test_torch_compile(how, backend, tmp_path):
    def run(out):
        torch.compiler.reset()
        model = called = gpt()
        optimizer, graphs = adam(model), []

        def counted(graph, inputs):
            graphs.append(graph.code)
            return torch._dynamo.lookup_backend(backend)(graph, inputs)

        options = {"backend": counted, "fullgraph": True}
        if how in ("before", "after a step"):
            model = called = torch.compile(model, **options)
        if how == "after a step":
            called(batch_at(0))
        for part in {"in place": [model], "blocks": model.h}.get(how, []):
            part.compile(**options)
        if how == "after":
            called = torch.compile(model, **options)
        path = train(out, lambda _, *rest: plain_step(called, *rest), 5, model, optimizer)
        return path, model, graphs

    (path, model, graphs), (_, unwatched, own_graphs) = run(tmp_path), run(None)
    assert_same_bits(model, unwatched)
    assert graphs == own_graphs
    plain = train(tmp_path)
    assert_same_statistics(path, plain)
    assert attributes(path)["baseline_loss"] == pytest.approx(2.77, abs=0.05)


def test_a_repeated_pass_leaves_random_numbers_and_buffers_alone(tmp_path):
    def run(out):
        torch.compiler.reset()
        model = gpt()
        model.h[0].mlp = nn.Sequential(model.h[0].mlp, nn.Dropout(0.5), nn.BatchNorm1d(8).double())
        compiled = torch.compile(model, backend="aot_eager")
        train(out, model=compiled)
        return model

    assert_same_bits(run(tmp_path), run(None))


def test_a_compiled_step_hides_the_activations_and_says_so(tmp_path, warned):
    torch.compiler.reset()
    model = gpt()
    loss_of = torch.compile(lambda batch: model(batch) * 1, backend="aot_eager", fullgraph=True)
    path = train(tmp_path, lambda _, *rest: plain_step(loss_of, *rest), 30, model)
    assert "torch.compile" in warned.pop()
    assert "stream_variance" not in datasets(path)
    assert (datasets(path)["param_grad_norm"] > 0).all()
    assert "lacked the attention logits, the similarity of the tokens" in outcome(path).reason


def test_copies_and_pickles_of_the_model_are_not_watched(reference, tmp_path):
    def step(model, optimizer, batch, watch):
        torch.save(model, tmp_path / "model.pt")
        assert b"depthscope" not in (tmp_path / "model.pt").read_bytes()
        for other in (copy.deepcopy(model), torch.load(tmp_path / "model.pt", weights_only=False)):
            other(batch.flip(1))
        plain_step(model, optimizer, batch, watch)

    assert_same_statistics(train(tmp_path, step), reference)


def test_nothing_is_read_from_the_device_inside_a_step(tmp_path):
    """A tensor on the meta device has no values, so reading one or mixing in the CPU's raises."""
    model = gpt(dtype=torch.float32).to("meta")
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    watch = depthscope.watch(model, optimizer, tmp_path)
    watch._recorder.books.start = lambda _: 0  # It reads the weights once, to find the file.
    model(batch_at(0).to("meta")).backward()
    optimizer.step()
    step = watch._recorder._unlogged
    assert {"attention_max_logit", "largest"} <= {name for name, _ in step.sums._peaks}
    assert step.numbers["gradient_squares"].is_meta
    watch._recorder._unlogged = None
    watch.close()


@pytest.mark.parametrize("most_fused", [0, sums.MOST_FUSED])
def test_the_norms_agree_with_plain_sums(most_fused, monkeypatch):
    monkeypatch.setattr(sums, "MOST_FUSED", most_fused)
    torch.manual_seed(0)
    tensors = [torch.randn(256, 256), torch.randn(5).bfloat16(), torch.randn(()), torch.zeros(0, 3)]
    tensors += [torch.randn(4000, 700), torch.randn(3, 9).double()[:, 2:5]]
    want = [tensor.double().square().sum() for tensor in tensors]
    np.testing.assert_allclose(sums.squares_of_each(tensors), want, 1e-5)


def test_attention_in_many_chunks(tmp_path, monkeypatch):
    def step(model, optimizer, _batch, watch):
        plain_step(model, optimizer, batch_at(0, 2, 41), watch)

    def run():
        torch.manual_seed(0)
        return train(tmp_path, step, 2, type(gpt())(16, 40, 2, 16, 2).double())

    whole = run()
    monkeypatch.setattr(attention, "CPU_LOGITS", 1)
    assert_same_statistics(run(), whole)


def test_a_large_model_has_its_update_sampled(tmp_path, monkeypatch):
    whole = datasets(train(tmp_path, model=gpt(width=128)))["update_ratio"][1:]
    monkeypatch.setattr(weights, "MOST_COPIED", 100_000)
    sampled = datasets(train(tmp_path, model=gpt(width=128)))["update_ratio"][1:]
    assert 1e-6 < np.abs(sampled / whole - 1).max() < 0.05
