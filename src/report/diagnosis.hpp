// Why a run is where it is, and what to try.
// docs/reference/diagnosis.md has the rules and their test.
#pragma once

#include <array>
#include <string>

#include "report/symptoms.hpp"

namespace depthscope::report {

// From best to worst.
enum class Health { healthy, slow, undecided, unstable, dead };
inline constexpr std::array kHealths{Health::healthy, Health::slow, Health::dead, Health::unstable,
                                     Health::undecided};
const char* health_name(Health health);

struct Diagnosis {
  Health health = Health::undecided;
  std::string reason = {};    // one sentence: the evidence, and what to try
  std::string warnings = {};  // signs of trouble to come in a run that is not dead or unstable

  bool is_failure() const { return health >= Health::unstable; }
};

Diagnosis diagnose(const Symptoms& symptoms);

}  // namespace depthscope::report
