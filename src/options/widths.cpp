#include "options/widths.hpp"

#include <algorithm>
#include <cmath>

namespace depthscope {
namespace {

ModelOptions with_all_sizes(ModelOptions model) {
  const auto fill = [](int64_t& size, int64_t usual) { size = size > 0 ? size : usual; };
  model.head_size = model.features_per_head();
  fill(model.kv_heads, model.heads);
  fill(model.mixer_heads, model.heads);
  fill(model.mixer_key_heads, model.mixer_heads);
  fill(model.mixer_head_size, model.head_size);
  fill(model.mixer_value_size, model.mixer_head_size);
  fill(model.expert_ffn, model.ffn);
  return model;
}

}  // namespace

Widths widths_of(const ModelOptions& options) {
  const ModelOptions model = with_all_sizes(options);
  return {.stream = double(model.width),
          .ffn = double(model.ffn),
          .queries = double(model.heads * model.head_size),
          .keys = double(model.kv_heads * model.head_size),
          .head = double(model.head_size),
          .mixer_keys = double(model.mixer_key_heads * model.mixer_head_size),
          .mixer_values = double(model.mixer_heads * model.mixer_value_size),
          .mixer_value_size = double(model.mixer_value_size),
          .experts = double(model.experts),
          .expert_ffn = double(model.expert_ffn),
          .shared_expert = double(model.shared_expert)};
}

Widths base_widths_of(const ModelOptions& model) {
  Widths base = widths_of(model);
  if (model.mup_base_width == 0) return base;
  const double ratio = double(model.mup_base_width) / base.stream;
  base.stream = double(model.mup_base_width);
  for (double* size : {&base.ffn, &base.queries, &base.keys, &base.mixer_keys, &base.mixer_values,
                       &base.expert_ffn, &base.shared_expert}) {
    *size *= ratio;
  }
  if (model.head_size == 0) base.head *= ratio;
  if (model.head_size + model.mixer_head_size + model.mixer_value_size == 0)
    base.mixer_value_size *= ratio;
  return base;
}

ModelOptions as_trained(const ModelOptions& options) {
  ModelOptions model = with_all_sizes(options);
  if (!model.is_proxy()) return model;
  const double ratio = double(model.proxy_width) / double(model.width);
  const auto narrowed = [&](double size) {
    return std::max<int64_t>(std::llround(size * ratio), 1);
  };
  // Groups of heads stay whole for as long as there is room for one.
  const auto drop_heads = [&](int64_t& heads, int64_t& groups) {
    const int64_t kept = narrowed(double(groups));
    heads = kept * std::min(heads / groups, narrowed(double(heads) / double(kept)));
    groups = kept;
  };
  drop_heads(model.heads, model.kv_heads);
  drop_heads(model.mixer_heads, model.mixer_key_heads);
  for (int64_t* size : {&model.ffn, &model.expert_ffn, &model.shared_expert}) {
    if (*size > 0) *size = narrowed(double(*size));
  }
  model.width = model.proxy_width;
  return model;
}

}  // namespace depthscope
