// Whether a run is well, and whether more steps would help. docs/reference/diagnosis.md has the
// rules and their test.
#pragma once

#include <array>

#include "diagnosis/signs.hpp"

namespace depthscope::diagnosis {

// From best to worst.
enum class Health { healthy, slow, undecided, unstable, dead };
inline constexpr std::array kHealths{Health::healthy, Health::slow, Health::dead, Health::unstable,
                                     Health::undecided};
const char* health_name(Health health);
inline bool is_failure(Health health) { return health >= Health::unstable; }

// In the order in which they are tried.
enum class Rule {
  interrupted,
  blow_up,
  loss_scale_too_high,
  loss_scale_settling,
  logit_growth,
  damaged,
  memorises,
  lost_signal,
  too_short,
  zero_rate,
  lost_progress,
  no_reference,
  trained,
  stream_growth,
  frozen_weights,
  fading_signal,
  no_progress,
  rate_too_low,
  learning,
};
const char* rule_name(Rule rule);

struct Diagnosis {
  Rule rule = Rule::interrupted;
  // In their order. Of a healthy or slow run, only those that are worth a warning.
  std::vector<Sign> signs = {};

  Health health() const;
  bool is_failure() const { return diagnosis::is_failure(health()); }
  const Sign* find(SignKind kind) const;  // null if it has none
};

Diagnosis diagnose(const Symptoms& run);

// Where the trouble began: the first sign that can lead to it, came before it, and was not there
// while the run still learnt. Without one it is the trouble's own sign, or else null.
const Sign* first_sign(const Symptoms& run, const Diagnosis& diagnosis);

}  // namespace depthscope::diagnosis
