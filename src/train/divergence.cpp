#include "train/divergence.hpp"

#include <cmath>

namespace depthscope::train {

std::optional<int64_t> forward_failure(const History& history, double loss) {
  const auto stream = history.current(history.basic("stream_variance"));
  const auto branch = history.current(history.basic("branch_variance"));
  for (size_t layer = 0; layer < stream.size(); ++layer) {
    if (!std::isfinite(stream[layer]) || !std::isfinite(branch[layer])) return layer;
  }
  return std::isfinite(loss) ? std::nullopt : std::optional(-1);
}

std::optional<int64_t> backward_failure(const History& history, double gradient_norm) {
  const auto stream = history.current(history.basic("stream_grad_norm"));
  const auto parameters = history.current(history.basic("param_grad_norm"));
  for (int64_t layer = std::ssize(stream) - 1; layer >= 0; --layer) {
    if (!std::isfinite(stream[layer]) || !std::isfinite(parameters[layer])) return layer;
  }
  return std::isfinite(gradient_norm) ? std::nullopt : std::optional(-1);
}

}  // namespace depthscope::train
