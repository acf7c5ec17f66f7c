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
  router_collapse,
  dead_experts,
  vanishing_gradient,
  exploding_gradient,
  gradient_underflow,
  frozen_weights,
  skipped_updates,
  loss_spike,
  loss_rise,
  overflow,
};

struct SignText {
  const char *name, *limit;
};
// In the order of SignKind.
inline constexpr SignText kSigns[] = {
    {"high first loss", "The loss at step 0 is more than twice that of guessing."},
    {"stream overwritten",
     "Every sublayer ends in a norm, and at step 0 the shares of those norms' inputs that come "
     "from the branches add up to more than 10. Post-LN reaches this at about 16 blocks."},
    {"large logits",
     "The attention logits are above 1,000, or above 300 and ten times their first value."},
    {"growing stream",
     "The largest variance of the residual stream has grown 3,000-fold, counted from at least 1."},
    {"tokens alike",
     "The tokens have collapsed: `token_spread` is below 0.01, or the last sublayer's "
     "`token_similarity` is above 0.99."},
    {"collapsed router", "In some block, `router_collapse` is above 0.8."},
    {"dead experts", "In some block, `expert_dead_share` is a quarter or more."},
    {"vanishing gradient", "`gradient_reach` is below 0.1."},
    {"exploding gradient", "`gradient_reach` is above 10,000."},
    {"gradient underflow", "In 16 bits, the gradient of the first block is exactly 0."},
    {"frozen weights",
     "Under `bf16-true`, an update leaves more than half of the weights unchanged."},
    {"skipped updates", "In float16, more than a tenth of the updates were skipped."},
    {"loss spike",
     "The loss has risen and come back. It exceeded the median of the 20 losses before by a tenth "
     "of that median, by 2% of the first loss and by 6 robust standard deviations. It also stayed "
     "half as high for longer than a streak of hard batches would in 99 runs of 100, so a single "
     "step is never a spike."},
    {"rising loss",
     "The mean loss of the run's last tenth exceeds that of its best tenth by 5% of the no-context "
     "loss and by 4 standard errors, or the verdict says that the loss has risen. In a watched "
     "run, the last tenth has at most 100 steps, and while it runs, the last 5 steps stand in if "
     "they are lower by 4 standard errors."},
    {"overflow", "A NaN or infinity appeared."}};
static_assert(std::size(kSigns) == size_t(SignKind::overflow) + 1);

struct Sign {
  SignKind kind;
  int64_t step = 0;        // from which on it has been there
  double value = kNone;    // at the end of the run
  double usual = kNone;    // what the value is held against
  std::string block = {};  // where it appeared, if that is known
};

inline bool is_of_router(const Sign& sign) {
  return sign.kind == SignKind::router_collapse || sign.kind == SignKind::dead_experts;
}

// In the order in which they appeared.
std::vector<Sign> find_signs(const Symptoms& run);

}  // namespace depthscope::diagnosis
