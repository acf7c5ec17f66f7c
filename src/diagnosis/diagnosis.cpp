// The first rule that applies decides. The limits were set on the tuning half of
// experiments/calibration, so a change to one needs a new held-out half, and new words in kRules.
#include "diagnosis/diagnosis.hpp"

#include <algorithm>
#include <cmath>
#include <optional>

#include "diagnosis/pace.hpp"
#include "stats/verdict.hpp"

namespace depthscope::diagnosis {
namespace {

using Decision = std::optional<Rule>;
using stats::Vitals;

constexpr double kGoneReach = 1e-3, kGoneSpread = 1e-6;

// A pretrained model has learnt before its first step, so it need not show a trend.
bool has_trained(const Symptoms& run) {
  return run.verdict == "trained" || (run.is_pretrained && run.verdict == "stalled" &&
                                      run.eval_loss < stats::kLearntShare * run.baseline_loss);
}

// It has at least half the gain of a model without blocks. On text and on the default task, such a
// model reaches 0.5 to 0.75 of the no-context loss, so 0.6 stands in for a watched run's level.
bool does_well(const Symptoms& run) {
  const bool is_guessed = run.is_watched && std::isnan(run.one_token_loss);
  const double without_blocks = is_guessed ? 0.6 * run.baseline_loss : run.one_token_loss;
  return has_trained(run) && !(run.eval_loss > (run.baseline_loss + without_blocks) / 2);
}

// Without the no-context loss, only a loss that has stopped falling shows that it has not.
bool may_have_trained(const Symptoms& run) {
  if (!std::isnan(run.baseline_loss) || run.verdict == "probe") return has_trained(run);
  const double earlier = run.level_at(run.last_step() / 4);
  return run.level_at(run.last_step()) < earlier - (1 - stats::kLearntShare) * std::abs(earlier);
}

bool is_runaway_logit(double value, double first) { return value > std::max(1e3, 10 * first); }

Decision of_range(const Symptoms& run, const Diagnosis& seen) {
  if (run.verdict == "diverged") return Rule::blow_up;
  const auto late = std::span(run.skipped).subspan(run.skipped.size() / 2);
  if (arithmetic_mean(late).mean > 0.5 && !has_trained(run)) {
    return run.has_fixed_loss_scale ? Rule::loss_scale_too_high : Rule::loss_scale_settling;
  }
  const Sign* const logits = seen.find(SignKind::attention_logits);
  if (logits != nullptr && is_runaway_logit(logits->value, logits->usual) && !does_well(run)) {
    return Rule::logit_growth;
  }
  return std::nullopt;
}

Decision of_held_out_loss(const Symptoms& run) {
  const double last_loss = run.level_at(run.last_step());
  const bool has_both =
      !run.is_watched || (run.has_held_out && !std::isnan(run.vitals[0].held_out_loss));
  if (run.is_pretrained && has_both &&
      run.last_held_out > run.first_held_out + 0.1 * run.baseline_loss) {
    return last_loss < run.loss[0] - 0.1 * run.baseline_loss ? Rule::memorises : Rule::damaged;
  }
  // A watched run's eval_loss can be a training loss, which says nothing of memorising.
  const double held_out = run.is_watched ? run.last_held_out : run.eval_loss;
  const bool memorises = run.verdict == "stalled" && last_loss < 0.85 * run.baseline_loss &&
                         run.has_held_out && held_out >= stats::kLearntShare * run.baseline_loss &&
                         !(held_out_fall(run) > 0);
  return memorises ? Decision(Rule::memorises) : std::nullopt;
}

// Post-LN recovers from a spread of 1e-4 with a reach of 0.01, so the limits lie well below those.
// Tokens that are alike at the start can part again, and a second stream keeps them apart.
bool has_lost_signal(const Symptoms& run, const Diagnosis& seen) {
  const double spread = run.at_end(&Vitals::token_spread);
  const double reach = run.at_end(&Vitals::gradient_reach);
  if (run.verdict != "probe" && spread < kGoneSpread) return true;
  if (may_have_trained(run) || (run.is_pretrained && run.verdict == "probe")) return false;
  return seen.find(SignKind::gradient_underflow) != nullptr || reach < kGoneReach ||
         (run.verdict != "probe" && run.one_stream && spread < 5e-5 && reach < 0.02);
}

// Of a run that is alive, and has not trained.
Rule outlook(const Symptoms& run, const Diagnosis& seen) {
  const auto has = [&](SignKind kind) { return seen.find(kind) != nullptr; };
  const Sign* const growth = seen.find(SignKind::stream_growth);
  if (growth != nullptr && growth->value > 1e5 * std::fmax(growth->usual, 1) &&
      run.at_end(&Vitals::token_spread) < kSmallSpread) {
    return Rule::stream_growth;
  }
  if (has(SignKind::frozen_weights)) return Rule::frozen_weights;
  const bool is_faint =
      has(SignKind::vanishing_gradient) && run.at_end(&Vitals::token_spread) < 1e-3;
  const bool may_be_hidden = run.has_router_losses() && run.overwriting > 2;
  if (has(SignKind::overwriting) || (run.one_stream && is_faint) || may_be_hidden)
    return Rule::fading_signal;
  const bool is_going_up =
      held_out_fall(run) < -0.03 * run.baseline_loss || std::isinf(run.eval_loss);
  const bool may_need_context =
      run.needs_context() || (run.is_watched && std::isnan(run.one_token_loss));
  const bool is_too_fast = may_need_context && run.lr > 3 * usual_rate(run);
  const double needed = steps_to_train(run, run.lr);
  const bool is_overdue = std::isnan(needed) || double(run.steps) > std::max(2 * needed, 200.0);
  if (has(SignKind::attention_logits) || is_going_up || is_too_fast || is_overdue) {
    return Rule::no_progress;
  }
  return needed > kLongestForecast * double(run.steps) ? Rule::rate_too_low : Rule::learning;
}

Rule decide(const Symptoms& run, const Diagnosis& seen) {
  if (run.verdict == "interrupted" || run.loss.empty()) return Rule::interrupted;
  if (run.was_given_up) return certain_failure(run).value_or(Rule::interrupted);
  if (const Decision rule = of_range(run, seen)) return *rule;
  if (const Decision rule = of_held_out_loss(run)) return *rule;
  if (has_lost_signal(run, seen)) return Rule::lost_signal;
  if (run.verdict == "probe") return Rule::too_short;
  if (run.lr == 0) return Rule::zero_rate;
  const bool spikes_harm =
      run.spikes.size() > 1 && !does_well(run) && !std::isnan(run.baseline_loss);
  if (seen.find(SignKind::loss_rise) != nullptr || spikes_harm) return Rule::lost_progress;
  if (std::isnan(run.baseline_loss + run.eval_loss)) return Rule::no_reference;
  if (!run.missing_vitals().empty() && !does_well(run)) return Rule::no_vitals;
  return has_trained(run) ? Rule::trained : outlook(run, seen);
}

// Runs that train pass through these, or keep them, without harm.
bool is_harmless(const Sign& sign) {
  return sign.kind == SignKind::stream_growth || sign.kind == SignKind::token_collapse ||
         sign.kind == SignKind::exploding_gradient || sign.kind == SignKind::overwriting ||
         (sign.kind == SignKind::vanishing_gradient && sign.value >= kGoneReach);
}

// Whether the loss fell clearly below what ignoring the input gives, after this step.
bool learnt_after(const Symptoms& run, int64_t step) {
  const double level = std::fmin(run.level_at(step), stats::kLearntShare * run.baseline_loss);
  const auto tenth = int64_t(stats::tenth_of(run.loss));
  for (step += tenth; step <= run.last_step(); step += tenth) {
    if (run.level_at(step) < level - 0.05 * run.baseline_loss) return true;
  }
  return false;
}

}  // namespace

const char* health_name(Health health) {
  return std::array{"healthy", "slow", "undecided", "unstable", "dead"}.at(size_t(health));
}

const char* rule_name(Rule rule) { return kRules[size_t(rule)].name; }

Health Diagnosis::health() const { return kRules[size_t(rule)].health; }

const Sign* Diagnosis::find(SignKind kind) const {
  const auto found = std::ranges::find(signs, kind, &Sign::kind);
  return found == signs.end() ? nullptr : &*found;
}

// These limits were set on the tuning half of experiments/search. Runs with huge logits can still
// train after half of their steps.
std::optional<Rule> certain_failure(const Symptoms& run) {
  const int64_t step = run.last_step();
  const double done = double(step) / double(run.steps), level = run.level_at(step);
  if (step < stats::kStepsToJudge) return std::nullopt;
  if (done >= 1.0 / 3 && level > 2 * std::fmax(run.loss[0], run.baseline_loss)) {
    return Rule::blow_up;
  }
  const bool gains_little =
      !run.needs_context() &&
      run.baseline_loss - level < 0.2 * (run.baseline_loss - run.one_token_loss);
  if (done >= 2.0 / 3 && gains_little &&
      is_runaway_logit(run.at_end(&Vitals::attention_logit),
                       run.at_start(&Vitals::attention_logit))) {
    return Rule::logit_growth;
  }
  if (done >= 1.0 / 20 && run.at_end(&Vitals::token_spread) < kGoneSpread &&
      run.at_end(&Vitals::gradient_reach) < kGoneReach) {
    return Rule::lost_signal;
  }
  return std::nullopt;
}

Diagnosis diagnose(const Symptoms& run) {
  Diagnosis diagnosis{.signs = find_signs(run)};
  diagnosis.rule = decide(run, diagnosis);
  if (diagnosis.health() <= Health::slow) std::erase_if(diagnosis.signs, is_harmless);
  diagnosis.onset = find_onset(run, diagnosis);
  return diagnosis;
}

const Sign* first_sign(const Symptoms& run, const Diagnosis& diagnosis) {
  using enum SignKind;
  const auto first_of = [&](std::initializer_list<SignKind> kinds, bool as_cause) -> const Sign* {
    for (const Sign& sign : diagnosis.signs) {
      if (std::ranges::count(kinds, sign.kind) == 0) continue;
      const bool is_cause = as_cause || sign.kind == overwriting;
      if (!is_cause || !learnt_after(run, sign.step)) return &sign;
    }
    return nullptr;
  };
  if (diagnosis.rule == Rule::logit_growth) return diagnosis.find(attention_logits);
  if (diagnosis.rule == Rule::stream_growth) return diagnosis.find(stream_growth);
  const Sign* const trouble =
      diagnosis.rule == Rule::blow_up || diagnosis.rule == Rule::lost_progress
          ? first_of({loss_spike, loss_rise, overflow}, false)
          : first_of({overwriting, token_collapse, vanishing_gradient, gradient_underflow}, false);
  // Many healthy streams grow, so growth explains only an overflow. Values that run away in the
  // very step of the trouble are a part of it.
  const Sign* const cause =
      run.failure_step >= 0 ? first_of({attention_logits, stream_growth, exploding_gradient}, true)
                            : first_of({attention_logits}, true);
  if (trouble != nullptr) return cause != nullptr && cause->step < trouble->step ? cause : trouble;
  return diagnosis.signs.empty() ? nullptr : &diagnosis.signs.front();
}

}  // namespace depthscope::diagnosis
