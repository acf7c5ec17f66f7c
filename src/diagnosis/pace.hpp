// How many steps a model that is alive takes to train. With Adam or Muon that depends little on the
// scheme and the depth: it trains once its learning rates add up to a few over its width.
#pragma once

#include "diagnosis/symptoms.hpp"

namespace depthscope::diagnosis {

inline constexpr const char* kPaceText =
    "With Adam or Muon, a model that is alive trains once the sum of its learning rates, "
    "multiplied by its width, has reached about 2 to 10. A run's expected steps are those after "
    "which that product reaches 12. The width is the real model's for a proxy, and the base width "
    "under muP. With SGD the learning rates must add up to 25, or to 100 on text. A task needs "
    "context if one token says nothing about the target, as in masked prediction, and then five "
    "times as many steps are expected. An encoder that learns real text from scratch has no "
    "expected steps and gets no advice. The usual learning rate is 0.05 divided by the width, or "
    "0.1 for SGD. For a pretrained model it is 3e-5, or 0.001 for SGD.";

// `slow` is a claim about a run that is at most this many times as long.
inline constexpr double kLongestForecast = 500;

// One at which most models of this width train quickly.
double usual_rate(const Symptoms& run);

// A small encoder can stay on the plateau of real text for any number of steps that we tried.
bool is_beyond_forecast(const Symptoms& run);

// Enough for most runs, with this peak rate and the run's own warm-up, rounded up to two digits.
// None if the setting does not say enough.
double steps_to_train(const Symptoms& run, double lr);

// On the held-out batch, since the last milestone of the run's first half.
double held_out_fall(const Symptoms& run);

}  // namespace depthscope::diagnosis
