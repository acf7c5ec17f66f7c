// A sign is a measurement that has left its usual range, and has stayed outside it. The diagnosis,
// its reason, its warnings and the choice of figures all follow from the list of them.
#pragma once

#include "diagnosis/symptoms.hpp"

namespace depthscope::diagnosis {

inline constexpr double kSmallSpread = 0.01;

// Within one step, a cause comes before what it leads to.
enum class SignKind {
  high_initial_loss,
  overwriting,
  attention_logits,
  stream_growth,
  token_collapse,
  vanishing_gradient,
  exploding_gradient,
  gradient_underflow,
  frozen_weights,
  skipped_updates,
  loss_spike,
  loss_rise,
  overflow,
};

struct Sign {
  SignKind kind;
  int64_t step = 0;        // from which on it has been there
  double value = kNone;    // at the end of the run
  double usual = kNone;    // what the value is held against
  std::string block = {};  // where it appeared, if that is known
};

// In the order in which they appeared.
std::vector<Sign> find_signs(const Symptoms& run);

}  // namespace depthscope::diagnosis
