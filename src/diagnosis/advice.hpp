// What to change so that a run trains. experiments/calibration follows each piece, and counts how
// often it works.
#pragma once

#include "diagnosis/diagnosis.hpp"

namespace depthscope::diagnosis {

struct Advice {
  std::string action = {};  // "lower the learning rate"; empty where we know nothing that works
  std::string flags = {};   // to add to the run's command
};

Advice advise(const Symptoms& run, const Diagnosis& diagnosis);

}  // namespace depthscope::diagnosis
