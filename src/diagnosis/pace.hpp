// How many steps a model that is alive takes to train. With Adam or Muon that depends little on the
// scheme and the depth: it trains once its learning rates add up to a few over its width.
#pragma once

#include "diagnosis/symptoms.hpp"

namespace depthscope::diagnosis {

// `slow` is a claim about a run that is at most this many times as long.
inline constexpr double kLongestForecast = 500;

// One at which most models of this width train quickly.
double usual_rate(const Symptoms& run);

// A small encoder can stay on the plateau of real text for any number of steps that we tried.
bool is_beyond_forecast(const Symptoms& run);

// Enough for most runs, with this peak rate and the run's own warm-up, rounded up to two digits.
// None if the setting does not say enough.
double steps_to_train(const Symptoms& run, double lr);

// On the probe batch, since the last milestone of the run's first half.
double held_out_fall(const Symptoms& run);

}  // namespace depthscope::diagnosis
