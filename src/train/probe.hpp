// A measurement that needs passes of its own. It runs before a step's update, on that step's
// weights, and changes nothing that training reads.
#pragma once

#include "train/evaluator.hpp"

namespace depthscope::train {

// The step that is about to be taken.
struct ProbedStep {
  int64_t number;
  const MicroBatches& batch;
  int64_t skipped_updates;  // before it, by the loss scale
  int scale_exponent;       // of the loss scale
};

template <class T>
class Probe {
 public:
  virtual ~Probe() = default;
  // Gives the Recorder whatever it wants in this step. Returns false if it was stopped.
  virtual bool measure(const Crew& crew, Evaluator<T>& evaluator, const ProbedStep& step) = 0;
};

}  // namespace depthscope::train
