"""The callbacks, in trainers that are otherwise as their manuals have them."""

import pickle

import lightning
import numpy as np
import pytest
import torch
import transformers
from loops import (
    adam,
    assert_same_bits,
    assert_same_statistics,
    attributes,
    batch_at,
    datasets,
    gpt,
    outcome,
    train,
)
from test_models import language_model

import depthscope

SEQUENCES = torch.cat([batch_at(step) for step in range(64)])


def trainer(folder, callbacks, **arguments):
    data = [{"input_ids": tokens, "labels": tokens} for tokens in SEQUENCES]
    usual = {"max_steps": 60, "learning_rate": 1e-2, "logging_steps": 1, "save_steps": 40}
    usual |= {"eval_strategy": "steps", "eval_steps": 20, "gradient_accumulation_steps": 2}
    usual |= {
        "report_to": [],
        "use_cpu": True,
        "disable_tqdm": True,
        "lr_scheduler_type": "constant",
    }
    options = transformers.TrainingArguments(folder / "checkpoints", **usual | arguments)
    model = language_model("llama")
    return transformers.Trainer(model, options, None, data[32:], data[:32], callbacks=callbacks)


def logged(trainer, name):
    return [entry[name] for entry in trainer.state.log_history if name in entry]


def test_the_trainer_of_transformers(tmp_path, warned):
    callback = depthscope.trainer_callback(tmp_path / "runs")
    watched, unwatched = trainer(tmp_path, [callback]), trainer(tmp_path / "other", [])
    watched.train()
    unwatched.train()
    assert_same_bits(watched.model, unwatched.model)
    path = callback.watch.path
    run = datasets(path)
    for ours, theirs in [
        ("loss", "loss"),
        ("grad_norm", "grad_norm"),
        ("step_lr", "learning_rate"),
    ]:
        np.testing.assert_allclose(run[ours], logged(watched, theirs), 1e-4)
    assert run["grad_norm"].max() > watched.args.max_grad_norm
    held_out = [*run["held_out_loss"][[20, 40]], attributes(path)["eval_loss"]]
    assert held_out == pytest.approx(logged(watched, "eval_loss"))
    assert (run["step"][-1], outcome(path).diagnosis, warned) == (59, "healthy", [])

    resumed = trainer(tmp_path, [depthscope.trainer_callback(tmp_path / "runs")], max_steps=70)
    resumed.train(resume_from_checkpoint=str(tmp_path / "checkpoints" / "checkpoint-40"))
    assert list((tmp_path / "runs").glob("*.h5")) == [path]
    assert len(datasets(path)["loss"]) == 70
    np.testing.assert_allclose(datasets(path)["loss"][:60], run["loss"], 1e-6)


def test_a_failing_trainer_is_warned_of(tmp_path, warned):
    callback = depthscope.trainer_callback(tmp_path, {"scheme": "pre-ln"}, every=5)
    trainer(tmp_path, [callback], learning_rate=3.0, bf16=True, gradient_checkpointing=True).train()
    run = outcome(callback.watch.path)
    assert (run.scheme, run.lr, len(warned)) == ("pre-ln", 3, 1)
    assert run.diagnosis in ("unstable", "dead")


class Module(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.model = gpt()

    def training_step(self, batch, _):
        return self.model(batch)

    def validation_step(self, batch, _):
        self.log("val_loss", self.model(batch))

    def configure_optimizers(self):
        return adam(self)


def test_lightning(tmp_path):
    def fit(callbacks):
        quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
        options = {"accumulate_grad_batches": 2, "gradient_clip_val": 1e9, "val_check_interval": 4}
        trainer = lightning.Trainer(
            max_epochs=1, callbacks=callbacks, accelerator="cpu", **quiet, **options
        )
        loaders = (
            torch.utils.data.DataLoader(data, 4) for data in (SEQUENCES[:40], SEQUENCES[-8:])
        )
        trainer.fit(module := Module(), *loaders)
        return module

    callback = pickle.loads(pickle.dumps(depthscope.lightning_callback(tmp_path)))
    assert_same_bits(fit([callback]), fit([]))
    assert_same_statistics(callback.watch.path, train(tmp_path), but=["held_out_loss"])
    assert list(np.isfinite(datasets(callback.watch.path)["held_out_loss"])) == [0, 0, 1, 0, 1]
