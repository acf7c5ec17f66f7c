#include "runs/rounding.hpp"

#include <algorithm>
#include <cmath>

#include "stats/catalogue.hpp"

namespace depthscope::runs {
namespace {

constexpr double kMost = 0.5;

BlockPlace block_of(const Recording& recording, int64_t layer) {
  int64_t before = 0;
  for (const Stack& stack : recording.stacks()) {
    const int64_t block =
        (layer - stack.first_layer) / std::max<int64_t>(stack.layers_per_block, 1);
    if (block < stack.blocks)
      return {block_name(recording.stacks(), double(layer)), double(before + block)};
    before += stack.blocks;
  }
  return {};
}

// Shares near a half cross it again and again, so this finds the start from which their excess
// over a half adds up to the most.
void find_rounded_away(const Recording& recording, const std::vector<double>& shares,
                       Rounding& rounding) {
  double most = 0;
  for (const Stack& stack : recording.stacks()) {
    const std::span<const double> part = stack.part_of(shares);
    double excess = 0, count = 0;
    for (int64_t layer = std::ssize(part) - 1; layer >= 0; --layer) {
      excess += std::isnan(part[layer]) ? 0 : part[layer] - kMost;
      count += std::isnan(part[layer]) ? 0 : 1;
      if (layer % stack.layers_per_block != 0 || excess <= most) continue;
      most = excess;
      rounding.rounded_away_from = block_of(recording, stack.first_layer + layer);
      rounding.rounded_away = kMost + excess / count;
    }
  }
}

// An encoder whose whole gradient is 0 may only have been cut off by a closed gate.
BlockPlace find_underflow(const Recording& recording, int64_t step) {
  const std::vector<double> stream = recording.row("stream_grad_norm", step);
  const std::vector<double> parameters = recording.row("param_grad_norm", step);
  if (stream.empty() || parameters.empty()) return {};
  for (size_t index = recording.stacks().size(); index-- > 0;) {
    const Stack& stack = recording.stacks()[index];
    const std::span<const double> of_stream = stack.part_of(stream),
                                  own = stack.part_of(parameters);
    size_t zeros = 0;
    while (zeros < own.size() && of_stream[zeros] == 0 && own[zeros] == 0) ++zeros;
    const int64_t blocks = int64_t(zeros) / stack.layers_per_block;
    if (blocks == 0 || (blocks == stack.blocks && index + 1 < recording.stacks().size())) continue;
    return block_of(recording, stack.first_layer + (blocks - 1) * stack.layers_per_block);
  }
  return {};
}

void read_loss_scaling(const Recording& recording, Rounding& rounding) {
  const Header& header = recording.header();
  if (header.number("failure_layer") >= 0 && header.text("failure_pass") == "forward") {
    rounding.overflow_at = block_of(recording, int64_t(header.number("failure_layer")));
  }
  const std::vector<double> scales = recording.series("loss_scale");
  const std::vector<double> skipped = recording.series("update_skipped");
  if (scales.empty() || skipped.empty()) return;
  rounding.loss_scale = scales.back();
  rounding.updates = std::clamp<int64_t>(int64_t(header.number("steps")), 0, std::ssize(skipped));
  rounding.skipped_updates = std::count(skipped.begin(), skipped.begin() + rounding.updates, 1);
}

}  // namespace

Rounding read_rounding(const Recording& recording) {
  const std::string precision = recording.header().text("precision");
  if (precision.empty() || precision.starts_with("float")) return {};
  Rounding rounding{.precision = precision};
  rounding.is_measured = std::ranges::any_of(stats::catalogue(), [&](const stats::Entry& entry) {
    // Every bf16-true run has weights_unchanged.
    return entry.definition->group == "rounding" && entry.statistic().name != "weights_unchanged" &&
           recording.file().has(std::string(entry.statistic().name));
  });
  if (rounding.is_float16()) read_loss_scaling(recording, rounding);
  if (recording.steps().empty()) return rounding;
  const int64_t step = recording.steps().back();
  if (double(step) == recording.header().number("failure_step")) return rounding;
  if (const auto errors = recording.row("rounding_error", step); !errors.empty()) {
    rounding.output_error = errors.back();
  }
  if (const auto errors = recording.row("grad_rounding_error", step); !errors.empty()) {
    rounding.gradient_error = errors.front();
  }
  if (const auto shares = recording.row("residual_unchanged", step); !shares.empty()) {
    rounding.residual_unchanged = arithmetic_mean(shares).mean;
    find_rounded_away(recording, shares, rounding);
  }
  if (precision == "bf16-true") {
    rounding.weights_unchanged = arithmetic_mean(recording.row("weights_unchanged", step)).mean;
  }
  rounding.underflow_at = find_underflow(recording, step);
  return rounding;
}

}  // namespace depthscope::runs
