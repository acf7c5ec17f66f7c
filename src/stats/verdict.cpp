#include "stats/verdict.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace depthscope::stats {
namespace {

// In standard errors. Any of nine earlier tenths could be the lucky one, so those need more.
constexpr double kBeyondNoise = 3;
constexpr double kEarlierBeyondNoise = 4;
// No task has a target for fewer of its tokens than masked prediction does.
constexpr double kLeastTargetShare = 0.15;

double mean_loss(std::span<const double> losses) {
  return std::accumulate(losses.begin(), losses.end(), 0.0) / double(losses.size());
}

// The first loss is a single batch's, and may be low by luck. A run that blows up is noisy for that
// very reason, so the noise counts only up to what batches of this size can cause.
bool has_risen(const Losses& losses) {
  const double start = std::fmax(losses.training.front(), losses.baseline);
  const double last = final_loss_of(losses.training);
  const double targets = std::max(kLeastTargetShare * losses.tokens, 1.0);
  const double noise = std::min(batch_noise(losses.training), std::abs(last) / std::sqrt(targets));
  const double limit = start > 0 ? kDivergedFactor * start : start / kDivergedFactor;
  return last > limit && last > start + kBeyondNoise * noise && !(losses.held_out <= limit);
}

}  // namespace

size_t tenth_of(std::span<const double> losses) {
  return std::max<size_t>((losses.size() - 1) / 10, 1);
}

double final_loss_of(std::span<const double> losses) {
  return losses.empty() ? std::nan("") : mean_loss(losses.last(tenth_of(losses)));
}

// The difference of two independent values has twice their variance. A robust estimate would miss
// the rare hard batches of real text, on which the mean depends.
double batch_noise(std::span<const double> losses) {
  const size_t count = std::max<size_t>(losses.size() / 2, kStepsToJudge);
  losses = losses.last(std::min(count, losses.size()));
  double sum = 0;
  for (size_t i = 1; i < losses.size(); ++i) sum += std::pow(losses[i] - losses[i - 1], 2);
  return std::sqrt(sum / double(losses.size() - 1) / 2);
}

std::string verdict_of(const Losses& losses) {
  const std::span<const double> training = losses.training;
  if (std::ssize(training) <= kStepsToJudge) return "probe";
  if (has_risen(losses)) return "diverged";

  const size_t tenth = tenth_of(training);
  const double noise = batch_noise(training), error = noise / std::sqrt(double(tenth));
  const double last = final_loss_of(training), learnt = kLearntShare * losses.baseline;
  const auto has_learnt = [&](double loss, double errors) {
    return loss < learnt && loss + errors * error < losses.baseline;
  };
  if (losses.held_out < learnt) return has_learnt(last, kBeyondNoise) ? "trained" : "stalled";

  double best = last;
  for (size_t end = training.size(); end >= tenth; end -= tenth) {
    best = std::min(best, mean_loss(training.subspan(end - tenth, tenth)));
  }
  // A rise in the very last steps hardly moves the mean of the last tenth.
  const auto is_lost = [&](double loss, double its_error) {
    return loss >= learnt && loss > best + kBeyondNoise * std::hypot(error, its_error);
  };
  const bool lost = is_lost(last, error) || is_lost(training.back(), noise);
  return lost && has_learnt(best, kEarlierBeyondNoise) ? "collapsed" : "stalled";
}

}  // namespace depthscope::stats
