// The parts of a printed PyTorch module that are the same for every scheme that needs them.
#pragma once

#include <string_view>

namespace depthscope::scheme::torch_pieces {

// A format string, with room for the arguments that only some schemes have.
inline constexpr std::string_view kUsage =
    R"("""A residual scheme around your own attention and feed-forward modules.

    blocks = [{{"attn": MyAttention(), "ffn": MyFeedForward()}} for _ in range(depth)]
    stack = Stack(blocks, d=512{}{})
    output = stack(embedded{}, attn={{"mask": mask}})  # both are [batch, seq, d]

Your modules take a tensor and return one, with no norm or residual sum of their own. A block may
also have a "cross" module, between the two. Stack passes further keywords on to Place.
"""
)";

inline constexpr std::string_view kParameter =
    R"(def parameter(shape, init=0.0, gain=None, std=None):
    """`init` is a number, or a function of the entry (j, k), counted from 1."""
    shape = [int(size) for size in shape]
    rows, cols = shape[0], math.prod(shape[1:])
    if callable(init):
        entries = [float(init(j + 1, k + 1)) for j in range(rows) for k in range(cols)]
        init = torch.tensor(entries).view(shape)
    value = torch.zeros(shape) + init
    if gain is not None or std is not None:
        std = math.sqrt(2 / (rows + cols)) if std is None else std  # Xavier's
        value += (1 if gain is None else gain) * std * torch.randn(shape)
    return nn.Parameter(value)
)";

inline constexpr std::string_view kMatrices =
    R"(# What your modules may call their nn.Linear layers. Add your own names.
MATRICES = {
    "q": {"q", "q_proj", "wq", "query"},
    "k": {"k", "k_proj", "wk", "key"},
    "v": {"v", "v_proj", "wv", "value"},
    "o": {"o", "o_proj", "wo", "out_proj", "c_proj"},
    "up": {"up", "up_proj", "fc1", "c_fc"},
    "down": {"down", "down_proj", "fc2", "c_proj"},
    "gate": {"gate", "gate_proj"},
}


def layer_of(f, matrix):
    """Only the gate may be missing. A fused q, k and v has to be split, or scaled by hand."""
    found = [m for name, m in f.named_modules() if name.split(".")[-1] in MATRICES[matrix]]
    if len(found) > 1 or (not found and matrix != "gate"):
        raise ValueError(f"{type(f).__name__} needs one layer named as in MATRICES[{matrix!r}]")
    return found[0] if found else None
)";

inline constexpr std::string_view kStart = R"(@torch.no_grad()
def start(f, matrix, gain=1, std=None):
    """Multiplies the weights that you have drawn by `gain`, after drawing anew with `std`."""
    layer = layer_of(f, matrix) if gain != 1 or std is not None else None
    if layer is not None:
        (layer.weight if std is None else layer.weight.normal_(0, std)).mul_(gain)
)";

inline constexpr std::string_view kOutProj = R"(def call_out_proj(attention, _inputs, outputs):
    return attention.o(outputs[0]), outputs[1]


def expose_out_proj(f, layer):
    """nn.MultiheadAttention never calls its out_proj, so that moves behind it, as `o`."""
    for m in list(f.modules()):
        if isinstance(m, nn.MultiheadAttention) and m.out_proj is layer:
            m.o, m.out_proj = layer, nn.Module()
            identity = torch.eye(layer.in_features).to(layer.weight)
            m.out_proj.register_buffer("weight", identity, persistent=False)
            m.out_proj.register_buffer("bias", 0 * identity[0], persistent=False)
            m.register_forward_hook(call_out_proj)
)";

inline constexpr std::string_view kPerToken = R"py(def per_token(axes, a, b):
    """An einsum within each token. Autocast is off, so that the streams keep their precision."""
    dtype = torch.promote_types(a.dtype, b.dtype)
    axes = "..." + axes.replace(",", ",...").replace("->", "->...")
    with torch.autocast(a.device.type, enabled=False):
        return torch.einsum(axes, a.to(dtype), b.to(dtype))
)py";

inline constexpr std::string_view kRms = R"(def rms(x, eps):
    return nn.functional.rms_norm(x, x.shape[-1:], eps=eps)
)";

inline constexpr std::string_view kSinkhorn = R"(def sinkhorn(logits, rounds, eps):
    m = logits.softmax(-1) + eps
    for axis in [-2] + [-1, -2] * (int(rounds) - 1):
        m = m / (m.sum(axis, keepdim=True) + eps)
    return m
)";

inline constexpr std::string_view kAppend = R"(def append(earlier, x):
    """This copies, so with many rows use activation checkpointing or a buffer."""
    return torch.cat([earlier, x.unsqueeze(-2)], -2)
)";

inline constexpr std::string_view kParameterGroups = R"(
    def parameter_groups(self, lr, eps=1e-8):
        """For AdamW, with the scheme's factors on the learning rate and on eps."""
        scales, groups = {}, {}
        for module in [*self.sublayers, self.final]:
            for name, value in module.named_parameters():
                scales.setdefault(value, module.scales(name))
        for value, pair in scales.items():
            groups.setdefault(pair, []).append(value)
        return [{"params": v, "lr": lr * a, "eps": eps * b} for (a, b), v in groups.items()]
)";

}  // namespace depthscope::scheme::torch_pieces
