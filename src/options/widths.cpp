#include "options/widths.hpp"

#include <algorithm>
#include <cmath>

namespace depthscope {

Widths widths_of(const ModelOptions& model) {
  const auto head = double(model.features_per_head());
  return {double(model.width), double(model.ffn), double(model.heads) * head,
          double(model.key_heads()) * head, head};
}

Widths base_widths_of(const ModelOptions& model) {
  const Widths own = widths_of(model);
  if (model.mup_base_width == 0) return own;
  const auto base = double(model.mup_base_width);
  const double ratio = base / own.stream;
  return {base, own.ffn * ratio, own.queries * ratio, own.keys * ratio,
          model.head_size > 0 ? own.head : own.head * ratio};
}

ModelOptions as_trained(ModelOptions model) {
  model.head_size = model.features_per_head();
  model.kv_heads = model.key_heads();
  if (!model.is_proxy()) return model;
  const double ratio = double(model.proxy_width) / double(model.width);
  const auto narrowed = [&](double size) {
    return std::max<int64_t>(std::llround(size * ratio), 1);
  };
  const int64_t kv_heads = narrowed(double(model.kv_heads));
  // Groups of heads stay whole for as long as there is room for one.
  const int64_t group =
      std::min(model.heads / model.kv_heads, narrowed(double(model.heads) / double(kv_heads)));
  model.kv_heads = kv_heads;
  model.heads = kv_heads * group;
  model.ffn = narrowed(double(model.ffn));
  model.width = model.proxy_width;
  return model;
}

}  // namespace depthscope
