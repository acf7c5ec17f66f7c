#include "report/rounding_signs.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "report/brief.hpp"
#include "stats/catalogue.hpp"

namespace depthscope::report {
namespace {

constexpr double kMost = 0.5;
constexpr double kLargeOutputError = 0.1, kLargeGradientError = 0.3, kManySkipped = 0.1;

BlockPlace block_of(const Recording& recording, int64_t layer) {
  int64_t before = 0;
  for (const Stack& stack : recording.stacks()) {
    const int64_t within = layer - stack.first_layer, block = within / stack.layers_per_block;
    if (block < stack.blocks) return {stack.block_name(within), double(before + block)};
    before += stack.blocks;
  }
  return {};
}

// Shares near a half cross it again and again, so this finds the start from which their excess
// over a half adds up to the most.
void find_rounded_away(const Recording& recording, const std::vector<double>& shares,
                       RoundingSigns& signs) {
  double most = 0;
  for (const Stack& stack : recording.stacks()) {
    const std::span<const double> part = stack.part_of(shares);
    double excess = 0, count = 0;
    for (int64_t layer = std::ssize(part) - 1; layer >= 0; --layer) {
      excess += std::isnan(part[layer]) ? 0 : part[layer] - kMost;
      count += std::isnan(part[layer]) ? 0 : 1;
      if (layer % stack.layers_per_block != 0 || excess <= most) continue;
      most = excess;
      signs.rounded_away_from = block_of(recording, stack.first_layer + layer);
      signs.rounded_away = kMost + excess / count;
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

void read_loss_scaling(const Recording& recording, RoundingSigns& signs) {
  const store::Reader& file = recording.file();
  if (file.integer("failure_layer") >= 0 && file.text("failure_pass") == "forward") {
    signs.overflow_at = block_of(recording, file.integer("failure_layer"));
  }
  const std::vector<double> scales = file.read<double>("loss_scale");
  const std::vector<double> skipped = file.read<double>("update_skipped");
  if (scales.empty() || skipped.empty()) return;
  signs.loss_scale = scales.back();
  signs.has_fixed_scale = file.number("loss_scale") > 0;
  signs.updates = std::clamp<int64_t>(file.integer("steps"), 0, std::ssize(skipped));
  signs.skipped_updates = std::count(skipped.begin(), skipped.begin() + signs.updates, 1);
  signs.keeps_overflowing =
      arithmetic_mean(std::span(skipped).subspan(skipped.size() / 2)).mean > kMost;
}

}  // namespace

RoundingSigns read_rounding_signs(const Recording& recording) {
  const std::string& precision = recording.file().text("precision");
  if (precision.starts_with("float") || recording.steps().empty()) return {};
  RoundingSigns signs{.precision = precision};
  signs.is_measured = std::ranges::any_of(stats::catalogue(), [&](const stats::Entry& entry) {
    return entry.definition->group == "rounding" &&
           recording.file().has(std::string(entry.statistic().name));
  });
  if (signs.is_float16()) read_loss_scaling(recording, signs);
  const int64_t step = recording.steps().back();
  if (step == recording.file().integer("failure_step")) return signs;
  if (const auto errors = recording.row("rounding_error", step); !errors.empty()) {
    signs.output_error = errors.back();
  }
  if (const auto errors = recording.row("grad_rounding_error", step); !errors.empty()) {
    signs.gradient_error = errors.front();
  }
  if (const auto shares = recording.row("residual_unchanged", step); !shares.empty()) {
    signs.residual_unchanged = arithmetic_mean(shares).mean;
    find_rounded_away(recording, shares, signs);
  }
  if (precision == "bf16-true") {
    signs.weights_unchanged = arithmetic_mean(recording.row("weights_unchanged", step)).mean;
  }
  signs.underflow_at = find_underflow(recording, step);
  return signs;
}

std::vector<std::string> rounding_warnings(const RoundingSigns& signs) {
  std::vector<std::string> clauses;
  if (signs.rounded_away_from) {
    clauses.push_back(
        fmt::format("from {} on, most of the residual branch is rounded away ({} of its elements)",
                    signs.rounded_away_from.name, percent(signs.rounded_away)));
  }
  if (signs.weights_unchanged > kMost) {
    clauses.push_back(fmt::format("the last update left {} of the weights unchanged",
                                  percent(signs.weights_unchanged)));
  }
  if (signs.output_error > kLargeOutputError) {
    clauses.push_back(
        fmt::format("rounding changes the last block's output by {}", percent(signs.output_error)));
  }
  if (signs.underflow_at) {
    clauses.push_back(fmt::format("the gradient underflows to 0 in {} and all earlier blocks",
                                  signs.underflow_at.name));
  } else if (signs.gradient_error > kLargeGradientError) {
    clauses.push_back(fmt::format("rounding changes the first block's gradient by {}",
                                  percent(signs.gradient_error)));
  }
  if (double(signs.skipped_updates) > kManySkipped * double(signs.updates)) {
    clauses.push_back(
        fmt::format("{} of {} updates were skipped because the scaled gradient overflowed",
                    signs.skipped_updates, signs.updates));
  }
  return clauses;
}

}  // namespace depthscope::report
