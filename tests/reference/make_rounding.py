"""Makes rounding.json with PyTorch: python tests/reference/make_rounding.py build/depthscope

It repeats the probes of rounding.toml on depthscope's weights and batch, in float32 and in 16 bits.
It needs torch and h5py. analysis/tests/test_rounding.py compares with the result.
"""

import json
import math
import subprocess
import sys
import tempfile
from pathlib import Path

import h5py
import torch
from torch import Tensor
from torch.nn import functional

HERE = Path(__file__).parent


class Decoder:
    """The default model, with its weights in one type."""

    def __init__(self, run: h5py.File, weights: dict[str, Tensor], dtype: torch.dtype) -> None:
        self.weights = {name: w.detach().to(dtype).requires_grad_() for name, w in weights.items()}
        self.depth, self.heads = int(run.attrs["depth"]), int(run.attrs["heads"])
        self.is_pre_ln = run.attrs["scheme"] == b"pre-ln"
        self.tokens, self.targets = (
            torch.tensor(run["replay"][name][0]).long() for name in ("input", "target")
        )

    def project(self, name: str, x: Tensor) -> Tensor:
        return functional.linear(x, self.weights[f"{name}.weight"], self.weights[f"{name}.bias"])

    # On a CPU, PyTorch would round a norm's saved statistics and the sum's alpha to 16 bits. On a
    # GPU it does not, and neither do these two.
    def norm(self, name: str, x: Tensor) -> Tensor:
        gain, bias = (self.weights[f"{name}.norm.{part}"].float() for part in ("weight", "bias"))
        return functional.layer_norm(x.float(), gain.shape, gain, bias).to(x.dtype)

    def add(self, alpha: float, x: Tensor, branch: Tensor) -> Tensor:
        return (alpha * x.float() + branch.float()).to(x.dtype)

    def branch(self, name: str, x: Tensor) -> Tensor:
        if name.endswith("ffn"):
            return self.project(f"{name}.down", functional.gelu(self.project(f"{name}.up", x)))
        q, k, v = (
            self.project(f"{name}.{matrix}", x).unflatten(2, (self.heads, -1)).transpose(1, 2)
            for matrix in "qkv"
        )
        mixed = functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        return self.project(f"{name}.o", mixed.transpose(1, 2).flatten(2))

    def ends(self, autocast: torch.dtype | None = None) -> tuple[Tensor, Tensor]:
        """The last sublayer's output, and the gradient at the first one's."""
        table = self.weights["decoder.embed.weight"]
        width, feature = table.shape[1], torch.arange(table.shape[1])
        angle = torch.arange(self.tokens.shape[1])[:, None] / 1e4 ** (feature // 2 * 2 / width)
        positions = torch.where(feature % 2 == 0, angle.sin(), angle.cos())
        outputs = [self.add(math.sqrt(width), table[self.tokens], positions)]
        with torch.autocast("cpu", autocast, enabled=autocast is not None):
            for layer in range(2 * self.depth):
                name, x = f"decoder.blocks.{layer // 2}.{('attn', 'ffn')[layer % 2]}", outputs[-1]
                if self.is_pre_ln:
                    outputs.append(self.add(1, x, self.branch(name, self.norm(name, x))))
                else:
                    alpha = (2 * self.depth) ** 0.25
                    outputs.append(self.norm(name, self.add(alpha, x, self.branch(name, x))))
            top = self.norm("decoder", outputs[-1]) if self.is_pre_ln else outputs[-1]
            logits = functional.linear(top, self.weights["head.weight"])
        loss = functional.cross_entropy(logits.float().flatten(0, 1), self.targets.flatten())
        return outputs[-1].detach().double(), torch.autograd.grad(loss, outputs[1])[0].double()


def errors_of(run: h5py.File) -> dict[str, float]:
    weights = {name: torch.tensor(w[()]) for name, w in run["replay/initial"].items()}
    precision = run.attrs["precision"].decode()
    dtype = torch.bfloat16 if precision.startswith("bf16") else torch.float16
    exact = Decoder(run, weights, torch.float32)
    rounded = exact.ends(dtype) if "mixed" in precision else Decoder(run, weights, dtype).ends()
    pairs = zip(("rounding_error", "grad_rounding_error"), rounded, exact.ends(), strict=True)
    return {name: float(f"{(got - want).norm() / want.norm():.3g}") for name, got, want in pairs}


def main() -> None:
    expected = {}
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.argv[1], "run", str(HERE / "rounding.toml"), "--replay", "--out", folder]
        subprocess.run([*command, "--quiet"], check=True, stdout=subprocess.DEVNULL)
        for path in Path(folder).glob("*.h5"):
            with h5py.File(path) as run:
                scheme, precision = (run.attrs[name].decode() for name in ("scheme", "precision"))
                expected[f"{scheme} {run.attrs['depth']} {precision}"] = errors_of(run)
    lines = [f"  {json.dumps(case)}: {json.dumps(expected[case])}" for case in sorted(expected)]
    (HERE / "rounding.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
