// The data of a run. A batch is a function of (seed, split, index) alone.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "data/batch.hpp"
#include "options/run_options.hpp"

namespace depthscope::data {

// Two splits are held out: the one batch that a run watches as it trains, whose loss is
// `probe_loss`, and the batches of `eval_loss`.
enum class Split { train, validation, eval };

// A probe of a pretrained model has learnt from none of the text, so its one batch serves for both.
inline Split validation_split(const RunOptions& options) {
  return options.model.is_pretrained && options.training.steps == 0 ? Split::train
                                                                    : Split::validation;
}

// In the loss's units; NaN where unknown.
struct LossLevels {
  double baseline;   // no context
  double one_token;  // embedding and head alone
  double floor;
};

class Task {
 public:
  virtual ~Task() = default;
  // Sizes `batch` on first use, and does not allocate after that.
  virtual void fill(Split split, int64_t index, Batch& batch) const = 0;
  virtual LossLevels levels() const = 0;
};

std::unique_ptr<Task> make_task(const RunOptions& options);

// The held-out batches of `eval_loss`.
int64_t eval_batches(const RunOptions& options);

// Resident bytes that the task needs, batches aside.
int64_t task_bytes(const RunOptions& options);

// Throws an InputError for data that cannot serve; returns notes for the user (lines cut, …).
std::vector<std::string> check_data(const RunOptions& options);

}  // namespace depthscope::data
