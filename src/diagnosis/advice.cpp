#include "diagnosis/advice.hpp"

#include <algorithm>
#include <cmath>

#include "base/brief.hpp"
#include "diagnosis/pace.hpp"

namespace depthscope::diagnosis {
namespace {

double one_digit(double value) { return std::stod(fmt::format("{:.0e}", value)); }

Advice both(const Advice& one, const Advice& other) {
  return {joined({one.action, other.action}, ", and "), joined({one.flags, other.flags})};
}

// A changed setting needs enough steps too, or it would only be slow.
Advice with_rate(const Symptoms& run, Advice advice, double lr) {
  if (!(lr > 0 && run.lr >= 0)) return {};
  if (lr != run.lr) {
    lr = one_digit(lr);
    advice = both(advice, {lr < run.lr ? "lower the learning rate" : "raise the learning rate",
                           "--lr " + brief(lr)});
  }
  const double steps = steps_to_train(run, lr);
  if (!run.is_pretrained && steps > double(run.steps) && steps <= 1e8) {
    advice.flags = joined({advice.flags, sentence("--steps {}", int64_t(steps))});
  }
  return advice;
}

// The run's own rate, unless that is too high or far too low.
double sound_rate(const Symptoms& run) {
  const double usual = usual_rate(run);
  return run.lr > 1.5 * usual || run.lr < usual / 4 ? usual : run.lr;
}

// From about five blocks of Post-LN on, a lower rate alone is often not enough.
Advice other_scheme(const Symptoms& run) {
  if (!(run.overwriting > 3) || run.is_pretrained) return {};
  return {"use a scheme that does not overwrite the residual stream", "--scheme pre-ln"};
}

Advice for_failure(const Symptoms& run, Health health) {
  if (const Advice advice = other_scheme(run); !advice.flags.empty()) {
    return run.steps > 0 ? with_rate(run, advice, sound_rate(run)) : advice;
  }
  const bool has_updated = run.steps > 0 && (run.failure_step != 0 || run.failure_pass == "update");
  const bool is_rate_high = health == Health::unstable || run.lr > usual_rate(run) / 2;
  if (!has_updated || !is_rate_high) return {};
  return with_rate(run, {}, std::fmin(run.lr / 4, usual_rate(run)));
}

// Of a run that trains, but leaves much of its experts unused.
Advice for_routers(const Symptoms& run, const Diagnosis& diagnosis) {
  if (std::ranges::none_of(diagnosis.signs, is_of_router)) return {};
  // The routers' losses add up. At 0.01 each, those of 400 blocks keep Pre-LN from learning.
  const double usual = std::min(0.01, 0.1 / double(run.stacks.back().blocks));
  if (!(run.balance_loss < usual / 2)) return {};
  return {"to use all experts, balance their load", "--balance-loss " + brief(one_digit(usual))};
}

}  // namespace

Advice advise(const Symptoms& run, const Diagnosis& diagnosis) {
  if (is_beyond_forecast(run)) return {};
  // A run that never got to learn has not shown that its scheme and its rate are sound.
  const auto mended = [&](const Advice& advice) {
    return with_rate(run, both(advice, other_scheme(run)), sound_rate(run));
  };
  switch (diagnosis.rule) {
    case Rule::trained:
      return for_routers(run, diagnosis);
    case Rule::learning: {
      const double steps = std::fmax(steps_to_train(run, run.lr), 10 * double(run.steps));
      return {"train for longer", sentence("--steps {}", int64_t(steps))};
    }
    case Rule::zero_rate:
    case Rule::rate_too_low:
      return with_rate(run, other_scheme(run), usual_rate(run));
    case Rule::frozen_weights:
      return mended({"keep the weights in float32", "--precision bf16"});
    case Rule::loss_scale_too_high:
      return mended({"let the loss scale adapt", "--loss-scale dynamic"});
    case Rule::fading_signal:
      return for_failure(run, diagnosis.health());
    default:
      return diagnosis.is_failure() ? for_failure(run, diagnosis.health()) : Advice{};
  }
}

}  // namespace depthscope::diagnosis
