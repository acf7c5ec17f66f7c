// The measurements of a run on which its diagnosis rests. What a file did not record is none.
#pragma once

#include <string>
#include <vector>

#include "report/estimate.hpp"
#include "report/quantity.hpp"
#include "report/rounding_signs.hpp"

namespace depthscope::report {

// The diagnosis `slow` is a claim about a run that is this many times as long.
inline constexpr double kLongerRun = 10;

// How well a network passes tokens up and gradients down, at one step.
struct Signal {
  // 1 − the mean cosine between the tokens that enter the head.
  double spread = kNone;
  // The first block's gradient over the last's, in the stack where that is least.
  double reach = kNone;
};

struct Symptoms {
  std::string verdict;  // or "interrupted"
  int64_t steps = 0;
  int64_t last_step = 0;      // that was recorded
  int64_t failure_step = -1;  // of the first non-finite value
  bool failed_in_update = false;
  double lr = kNone;
  double tokens = kNone;   // in a batch
  bool one_stream = true;  // else a second stream bypasses the blocks' norms
  bool has_qk_norm = false;
  bool is_pretrained = false;

  double baseline_loss = kNone, one_token_loss = kNone;
  double initial_loss = kNone, final_loss = kNone, eval_loss = kNone;
  // On the probe batch, or without it initial_loss and eval_loss.
  double first_held_out = kNone, last_held_out = kNone;
  double best_loss = kNone;   // the lowest mean over a tenth of the run
  double loss_error = kNone;  // the standard error of such a mean
  std::vector<int64_t> spikes = {};
  // The held-out loss has fallen by `fall` since step `halfway`. If it went on falling as fast
  // against the logarithm of the summed rates, a longer run would add `projected_fall`.
  int64_t halfway = 0;
  double fall = kNone, projected_fall = kNone;
  // The median update_ratio of a late step, and that times the updates of a longer run.
  double update = kNone, projected_update = kNone;

  Signal at_start = {}, at_end = {};
  double stream_growth = kNone;  // the greatest factor by which a sublayer's variance has grown
  double initial_logit = kNone, final_logit = kNone, peak_logit = kNone;  // of attention
  RoundingSigns rounding = {};
};

Symptoms read_symptoms(const Recording& recording, const std::string& verdict,
                       const std::vector<double>& loss, bool one_stream);

}  // namespace depthscope::report
