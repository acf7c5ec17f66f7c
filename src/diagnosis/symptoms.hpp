// All that the diagnosis may read of a run: its setting, its losses and its vitals. None of it
// depends on --stats or --record-every. What a file lacks is none.
#pragma once

#include <string>
#include <vector>

#include "base/estimate.hpp"
#include "runs/recording.hpp"

namespace depthscope::diagnosis {

struct Symptoms {
  std::string verdict;  // or "interrupted"
  int64_t steps = 0;
  bool is_watched = false, is_under_way = false;
  bool was_given_up = false;  // by a search, before its last step
  int64_t first_step = 0;     // of the recording. Every other step in here counts from it.
  std::vector<runs::Stack> stacks = {};
  std::vector<std::string> kinds = {}, matrices = {};  // the labels of the layers and the matrices

  std::string optimizer = {}, precision = {};
  double lr = kNone, warmup = 0;
  double width = kNone;    // that which the learning rate is for: the real model's, or muP's base
  double vocab = kNone;    // none if the loss is no cross-entropy
  bool one_stream = true;  // else a second one bypasses the blocks' norms
  bool is_pretrained = false;
  bool reads_text = false, sees_images = false;
  bool decays = false;  // the learning rate does
  bool has_fixed_loss_scale = false;
  double balance_loss = kNone, router_z_loss = kNone;  // their coefficients
  // Where every sublayer ends in a norm, the shares of those norms' inputs that come from the
  // branches, added up at step 0. Post-LN has about 0.7 for each block, and DeepNorm next to
  // nothing.
  double overwriting = kNone;

  // These have a value for each step, or are empty.
  std::vector<double> loss = {}, rates = {}, skipped = {};
  std::vector<stats::Vitals> vitals = {};

  double baseline_loss = kNone, one_token_loss = kNone, eval_loss = kNone;
  std::string stopped_by = {};  // what ended a watched run early, in words
  bool has_held_out = false;    // a recent one. A watched run's eval_loss can be a training loss.
  // On the held-out batch, or without it the first loss and eval_loss.
  double first_held_out = kNone, last_held_out = kNone;
  std::vector<int64_t> spikes = {};

  int64_t failure_step = -1;  // of the first non-finite value
  double failure_layer = kNone;
  std::string failure_pass = {};
  std::string underflow_at = {};  // the block up to which a 16-bit gradient is 0 at the end

  int64_t last_step() const { return std::ssize(loss) - 1; }
  // The first known value of a vital, and the median of its last few.
  double at_start(double stats::Vitals::*vital) const;
  double at_end(double stats::Vitals::*vital) const;
  // The mean loss over the tenth of the run that ends at this step.
  double level_at(int64_t step) const;
  // One token says nothing of the target, so the loss is flat until attention has been learnt.
  bool needs_context() const;
  // A router's own losses send a gradient to every block and push the tokens apart, so both can
  // look alive when the task's signal is gone. A watched run is taken to have such losses.
  bool has_router_losses() const;
  // Which of the vitals that decide a diagnosis a watched run has not recorded, in words.
  std::vector<std::string> missing_vitals() const;
};

Symptoms read_symptoms(const runs::Recording& recording);

}  // namespace depthscope::diagnosis
