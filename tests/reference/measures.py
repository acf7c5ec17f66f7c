"""Each statistic of a sublayer, written from its definition in docs/reference/statistics.md."""

import math

import torch
from sublayer import Sublayer, matrix_of, unpadded
from torch import Tensor
from torch.nn import functional


def norm_of(tensors: list[Tensor]) -> float:
    return float(torch.cat([tensor.flatten() for tensor in tensors]).norm())


def attention(sublayer: Sublayer, real: Tensor) -> dict[str, float]:
    if "attention_logits" not in sublayer.seen:
        return dict.fromkeys(
            ("attention_entropy", "attention_max_logit", "attention_sink"), math.nan
        )
    logits = sublayer.seen["attention_logits"]  # [batch, query, head, key]
    weights = logits.softmax(-1)
    return {
        "attention_entropy": float(torch.special.entr(weights[real]).sum(-1).mean()),
        "attention_max_logit": float(logits[real].max()),
        "attention_sink": float(weights[:, 1:][real[:, 1:]][..., 0].mean()),
    }


def token_similarity(output: Tensor, lengths: Tensor) -> float:
    cosines = []
    for tokens, length in zip(output, lengths, strict=True):
        units = functional.normalize(tokens[:length], dim=-1)
        cosines.append((units @ units.T)[~torch.eye(len(units), dtype=torch.bool)])
    return float(torch.cat(cosines).mean())


def without_first_position(output: Tensor, lengths: Tensor) -> dict[str, float]:
    later = output[:, 1:] * unpadded(lengths - 1, output.shape[1] - 1)[..., None]
    tokens = later[unpadded(lengths - 1, later.shape[1])]
    scaled = later / later.norm(dim=1, keepdim=True)
    return {
        "robust_variance": float(tokens.var(0, correction=0).quantile(0.5)),
        "robust_token_similarity": token_similarity(scaled, lengths - 1),
        "centred_token_similarity": token_similarity(later - tokens.mean(0), lengths - 1),
    }


@torch.no_grad()
def measure(sublayer: Sublayer, labels: list[str]) -> dict[str, float | list[float]]:
    seen = sublayer.seen
    real = unpadded(sublayer.lengths, seen["output"].shape[1])
    output, gradient = seen["output"][real], seen["output"].grad[real]
    own = {matrix_of(name): sublayer.parameters[short] for short, name in sublayer.homes.items()}
    matrices = [own.get(label) for label in labels]
    cosines = functional.cosine_similarity(seen["input"][real], output, dim=-1)
    feature_rms = output.square().mean(0).sqrt()
    spectrum = functional.normalize(torch.linalg.svdvals(output), p=1, dim=0)
    return {
        "stream_mean": float(output.mean()),
        "stream_variance": float(output.var(correction=0)),
        "branch_variance": float(seen["branch"][real].var(correction=0)),
        "norm_input_norm": float(seen["norm_input"][real].norm(dim=-1).mean()),
        "stream_grad_norm": float(gradient.norm()),
        "stream_grad_variance": float(gradient.var(correction=0)),
        "param_grad_norm": norm_of(
            [p.grad for p in sublayer.parameters.values() if p.requires_grad]
        ),
        "matrix_grad_norm": [math.nan if m is None else float(m.grad.norm()) for m in matrices],
        "matrix_std": [math.nan if m is None else float(m.std(correction=0)) for m in matrices],
        "token_similarity": token_similarity(seen["output"], sublayer.lengths),
        "angular_distance": float(cosines.acos().mean()) / math.pi,
        "stream_max_abs": float(output.abs().max()),
        "stream_max_feature": int(output.abs().argmax()) % output.shape[1],
        "stream_kurtosis": float((feature_rms**4).mean() / (feature_rms**2).mean() ** 2),
        "effective_rank": math.exp(torch.special.entr(spectrum).sum()),
        **attention(sublayer, real),
        **without_first_position(seen["output"], sublayer.lengths),
        **{name: float(seen[name].mean()) for name in seen if name.startswith("learned_")},
    }
