// Single numbers taken from a run file, such as "the last stream_variance at step 0".
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "runs/recording.hpp"

namespace depthscope::runs {

// A model_update beyond this no longer follows the size of the step.
inline constexpr double kSaturatedUpdate = 0.5;

// This quantity belongs to a sweep over learning rates, so no single run has a value of it.
inline constexpr const char* kInterpolatedRate = "interpolated_lr";

// How a stack's sublayers become one number. ratio is first over last, growth last over first.
enum class Reduction { last, first, ratio, growth, mean, max };

struct Quantity {
  std::string stat;  // a dataset, matrix_grad_norm_down and its like, or a loss or timing attribute
  Reduction reduction = Reduction::last;
  int64_t step = 0;
  bool is_added = false;   // by the user, so that nothing is known of it but its values
  bool was_named = false;  // by --stat

  // From STAT[:REDUCTION][@STEP]. Without a step: the first at which the statistic says something.
  static Quantity parse(const std::string& typed, std::optional<int64_t> step,
                        const AddedStatistics& added = {});
  bool of_whole_run() const;              // an attribute: the step does not matter
  std::string name(bool by_layer) const;  // "stream_variance:last", "model_update"
};

struct Measurement {
  bool by_layer = false;
  std::vector<double> values;  // one a stack if by_layer, else one; none if it was not recorded
};

Measurement measure(const Recording& recording, const Quantity& quantity);

}  // namespace depthscope::runs
