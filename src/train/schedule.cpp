#include "train/schedule.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace depthscope::train {

// A decay ends one update after the last, so that the last update still moves the weights.
double scheduled(const TrainOptions& options, int64_t number, double peak) {
  const auto u = double(number), w = double(std::max<int64_t>(options.warmup, 1));
  if (u <= w) return peak * u / w;
  const double steps = double(options.steps), end = steps + 1, floor = options.min_lr_ratio;
  const auto towards_floor = [&](double share) { return peak * (floor + (1 - floor) * share); };
  switch (options.schedule) {
    case Schedule::inverse_sqrt:
      return peak * std::max(std::sqrt(w / u), floor);
    case Schedule::cosine:
      return towards_floor((1 + std::cos(std::numbers::pi * (u - w) / (end - w))) / 2);
    case Schedule::linear:
      return towards_floor((end - u) / (end - w));
    case Schedule::wsd: {
      const double last_stable = std::max(w, steps - std::round(options.decay_fraction * steps));
      return u <= last_stable ? peak : towards_floor((end - u) / (end - last_stable));
    }
    case Schedule::constant:
      break;
  }
  return peak;
}

}  // namespace depthscope::train
