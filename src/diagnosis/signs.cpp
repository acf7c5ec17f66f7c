// kSigns states each limit in words, so change the two together.
#include "diagnosis/signs.hpp"

#include <algorithm>
#include <cmath>
#include <optional>

#include "runs/watched.hpp"
#include "stats/verdict.hpp"

namespace depthscope::diagnosis {
namespace {

using stats::Vitals;
using Found = std::optional<Sign>;

// A vital that has passed a limit, upwards or downwards.
struct Level {
  SignKind kind;
  double Vitals::*vital;
  double Vitals::*layer;  // null if it has no place
  double limit;
  bool is_upper;
};

// A noisy value crosses its limit again and again, so an episode ends only well inside it.
Found lasting(const Symptoms& run, const Level& level) {
  constexpr double kWellInside = 3;
  const auto excess = [&](double value) {
    return level.is_upper ? value / level.limit : level.limit / value;
  };
  Sign sign{level.kind, 0, run.at_end(level.vital), run.at_start(level.vital)};
  if (!(excess(sign.value) > 1)) return std::nullopt;
  for (int64_t step = std::ssize(run.vitals) - 1, seen = 0; step >= 0; --step) {
    const Vitals& vitals = run.vitals[step];
    if (seen > 0 && excess(vitals.*level.vital) < 1 / kWellInside) break;
    if (!(excess(vitals.*level.vital) > 1)) continue;
    ++seen;
    sign.step = step;
    if (level.layer != nullptr) sign.block = runs::block_name(run.stacks, vitals.*level.layer);
  }
  return sign;
}

std::vector<Level> levels_of(const Symptoms& run) {
  using enum SignKind;
  // Logits count from 300 if that is ten times their first value, and from 1,000 in any case.
  const double logit =
      std::clamp(std::fmax(10 * run.at_start(&Vitals::attention_logit), 0), 3e2, 1e3);
  // A stream that starts tiny grows in any run that trains.
  const double variance = 3e3 * std::fmax(run.at_start(&Vitals::stream_variance), 1);
  return {{attention_logits, &Vitals::attention_logit, &Vitals::attention_layer, logit, true},
          {stream_growth, &Vitals::stream_variance, &Vitals::variance_layer, variance, true},
          {router_collapse, &Vitals::router_collapse, &Vitals::router_layer, 0.8, true},
          {dead_experts, &Vitals::dead_experts, &Vitals::dead_experts_layer, 0.249, true},
          {vanishing_gradient, &Vitals::gradient_reach, nullptr, 0.1, false},
          {exploding_gradient, &Vitals::gradient_reach, nullptr, 1e4, true}};
}

Found overwritten_stream(const Symptoms& run) {
  return run.overwriting > 10 ? Found({SignKind::overwriting, 0, run.overwriting}) : std::nullopt;
}

// The tokens are alike within each sequence, or at the output layer across the whole batch.
Found token_collapse(const Symptoms& run) {
  Found sign;
  for (int64_t step = std::ssize(run.vitals) - 1; step >= 0; --step) {
    const Vitals& vitals = run.vitals[step];
    if (std::isnan(vitals.token_spread)) continue;
    if (vitals.token_spread >= kSmallSpread && std::isnan(vitals.collapse_layer)) break;
    sign = {SignKind::token_collapse, step, run.at_end(&Vitals::token_spread), kNone,
            runs::block_name(run.stacks, vitals.collapse_layer)};
  }
  return sign;
}

Found high_initial_loss(const Symptoms& run) {
  const double guessing = std::log(run.vocab);
  if (!(run.loss[0] > 2 * guessing) || run.failure_step == 0) return std::nullopt;
  return Sign{SignKind::high_initial_loss, 0, run.loss[0], guessing};
}

// A schedule that decays ends with updates that are small on purpose.
Found frozen_weights(const Symptoms& run) {
  int64_t step = run.last_step();
  if (run.precision != "bf16-true" || step < 1) return std::nullopt;
  if (std::ssize(run.rates) >= step && run.rates[step - 1] < run.rates[step / 2]) step /= 2;
  while (step > 0 && run.is_watched && std::isnan(run.vitals[step].weights_unchanged)) --step;
  const double share = run.vitals[step].weights_unchanged;
  return share > 0.5 ? Found({SignKind::frozen_weights, step, share}) : std::nullopt;
}

// A dynamic loss scale skips its first updates while it finds its level.
Found skipped_updates(const Symptoms& run) {
  const auto updates =
      std::span(run.skipped).first(std::min<size_t>(run.skipped.size(), run.steps));
  const auto count = double(std::ranges::count(updates, 1));
  if (!(count > 0.1 * double(updates.size()))) return std::nullopt;
  return Sign{SignKind::skipped_updates, std::ranges::find(updates, 1) - updates.begin(), count,
              double(updates.size())};
}

// The loss ends above its best tenth, by more than noise. The rise began when it last left that.
Found loss_rise(const Symptoms& run) {
  constexpr double kShare = 0.05, kErrors = 4;  // of baseline_loss; standard errors
  constexpr int64_t kLatestSteps = 100;
  int64_t last = run.last_step();
  while (last >= 0 && !std::isfinite(run.loss[last])) --last;
  const bool has_overflowed = run.failure_step >= 0;
  if (last < (has_overflowed ? 1 : stats::kStepsToJudge)) return std::nullopt;
  const auto tenth = int64_t(stats::tenth_of(run.loss));
  double best = run.verdict == "diverged" ? run.loss[0] : kNone;
  int64_t best_until = 0;
  for (int64_t end = last; end >= tenth; end -= tenth) {
    if (!(run.level_at(end) >= best))
      std::tie(best, best_until) = std::pair(run.level_at(end), end);
  }
  // Without the no-context loss, the first loss shows the scale, unless it has long been left.
  const double scale = std::fmax(std::abs(best), std::fmin(run.loss[0], 10 * best));
  const double least = kShare * (std::isnan(run.baseline_loss) ? scale : run.baseline_loss);
  const double noise = stats::batch_noise(std::span(run.loss).first(last + 1));
  // A tenth of a long run would hide a rise for hours.
  const int64_t latest = run.is_watched ? std::min(tenth, kLatestSteps) : tenth;
  double end = has_overflowed ? run.loss[last]
                              : runs::latest_level(std::span(run.loss).first(last + 1), latest,
                                                   run.is_under_way);
  if (run.verdict == "collapsed") end = std::fmax(end, run.eval_loss);
  const bool has_risen =
      has_overflowed
          ? end > stats::kDivergedFactor * best
          : run.verdict == "collapsed" || run.verdict == "diverged" ||
                end > best + std::max(least, kErrors * noise / std::sqrt(double(latest)));
  if (!has_risen) return std::nullopt;
  // Single batches stray, so this finds the start from which the excess adds up to the most.
  const double above = best + std::min((end - best) / 2, 4 * least);
  Sign sign{SignKind::loss_rise, last, end, best};
  double excess = 0, most = -HUGE_VAL;
  for (int64_t step = last; step > best_until; --step) {
    excess += std::min(run.loss[step] - above, above);
    if (excess > most) std::tie(most, sign.step) = std::pair(excess, step);
  }
  return sign;
}

}  // namespace

std::vector<Sign> find_signs(const Symptoms& run) {
  std::vector<Sign> signs;
  if (run.loss.empty()) return signs;
  for (const Level& level : levels_of(run)) {
    if (const Found sign = lasting(run, level)) signs.push_back(*sign);
  }
  for (const auto find : {overwritten_stream, token_collapse, high_initial_loss, frozen_weights,
                          skipped_updates, loss_rise}) {
    if (const Found sign = find(run)) signs.push_back(*sign);
  }
  if (!run.underflow_at.empty()) {
    signs.push_back({SignKind::gradient_underflow, run.last_step(), 0, kNone, run.underflow_at});
  }
  // A spike from which the loss does not come back is the start of its rise.
  const auto rise = std::ranges::find(signs, SignKind::loss_rise, &Sign::kind);
  if (!run.spikes.empty() && (rise == signs.end() || run.spikes.front() < rise->step)) {
    signs.push_back({SignKind::loss_spike, run.spikes.front(), double(run.spikes.size())});
  }
  if (run.failure_step >= 0) {
    signs.push_back({SignKind::overflow, run.failure_step, kNone, kNone,
                     runs::block_name(run.stacks, run.failure_layer)});
  }
  std::ranges::sort(signs, {}, [](const Sign& sign) { return std::pair(sign.step, sign.kind); });
  return signs;
}

}  // namespace depthscope::diagnosis
