#include "diagnosis/pace.hpp"

#include <cmath>

namespace depthscope::diagnosis {

double usual_rate(const Symptoms& run) {
  if (run.is_pretrained) return run.optimizer == "sgd" ? 1e-3 : 3e-5;
  return run.optimizer == "sgd" ? 0.1 : 0.05 / run.width;
}

bool is_beyond_forecast(const Symptoms& run) {
  return run.reads_text && run.needs_context() && !run.is_pretrained;
}

double steps_to_train(const Symptoms& run, double lr) {
  if (is_beyond_forecast(run)) return kNone;
  const double for_sgd = run.reads_text ? 100 : 25;
  const double sum_of_rates =
      (run.optimizer == "sgd" ? for_sgd : 12 / run.width) * (run.needs_context() ? 5 : 1);
  // A decay halves the mean rate, and so does a linear warm-up while it lasts.
  const double at_peak = sum_of_rates / lr * (run.decays ? 2 : 1);
  const double steps =
      at_peak > run.warmup / 2 ? at_peak + run.warmup / 2 : std::sqrt(2 * at_peak * run.warmup);
  const double unit = std::pow(10, std::fmax(std::floor(std::log10(steps)) - 1, 0));
  return std::ceil(steps / unit - 1e-9) * unit;
}

double held_out_fall(const Symptoms& run) {
  // One batch of images has too few targets to show a trend.
  if (run.sees_images) {
    const auto middle = std::span(run.loss).subspan(run.loss.size() / 4, run.loss.size() / 2);
    return arithmetic_mean(middle).mean - run.eval_loss;
  }
  for (int64_t step = run.last_step() / 2; step >= 0; --step) {
    const double then = run.vitals[step].held_out_loss;
    if (!std::isnan(then)) return then - run.last_held_out;
  }
  return run.level_at(run.last_step() / 2) - run.level_at(run.last_step());
}

}  // namespace depthscope::diagnosis
