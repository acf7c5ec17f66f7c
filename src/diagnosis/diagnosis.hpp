// Whether a run is well, and whether more steps would help. results/diagnosis has the test.
#pragma once

#include <array>
#include <optional>

#include "diagnosis/onset.hpp"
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
  no_vitals,
  trained,
  stream_growth,
  frozen_weights,
  fading_signal,
  no_progress,
  rate_too_low,
  learning,
};
struct RuleText {
  const char* name;
  Health health;
  const char* condition;
};
// In the order of Rule.
inline constexpr RuleText kRules[] = {
    {"interrupted", Health::undecided, "The run has not finished."},
    {"blow_up", Health::unstable, "The verdict is `diverged`."},
    {"loss_scale_too_high", Health::unstable,
     "The run has not trained, and a fixed loss scale overflowed in most steps of its second "
     "half."},
    {"loss_scale_settling", Health::undecided, "The same happened with a dynamic loss scale."},
    {"logit_growth", Health::unstable,
     "The attention logits have grown tenfold and are above 1,000, and the run does not do well."},
    {"damaged", Health::unstable,
     "The held-out loss of a pretrained model has risen by a tenth of the no-context loss."},
    {"memorises", Health::undecided,
     "The training loss has fallen clearly, but the held-out loss has not."},
    {"lost_signal", Health::dead,
     "`token_spread` is below 1e-6. Or the run has not trained, and its gradient underflows or "
     "`gradient_reach` is below 0.001. With one residual stream, a spread below 5e-5 together with "
     "a reach below 0.02 is also enough. Before step 20 only the gradient counts. Without the "
     "no-context loss, a run whose loss still falls may have trained."},
    {"too_short", Health::undecided, "The run has fewer than 20 steps."},
    {"zero_rate", Health::dead, "The learning rate is 0."},
    {"lost_progress", Health::unstable,
     "The loss is rising, or it has spiked twice in a run that is known not to do well."},
    {"no_reference", Health::undecided,
     "The file lacks the no-context loss or the held-out loss. In a watched run, the latest "
     "training losses stand in for the second."},
    {"no_vitals", Health::undecided,
     "A watched run lacks the attention logits, `gradient_reach` or `token_spread`, and does not "
     "do well."},
    {"trained", Health::healthy,
     "The verdict is `trained`. For a pretrained model, a held-out loss 5% below the no-context "
     "loss is enough."},
    {"stream_growth", Health::unstable,
     "The stream's variance has grown 100,000-fold, and `token_spread` is below 0.01."},
    {"frozen_weights", Health::undecided, "The run has that sign."},
    {"fading_signal", Health::undecided,
     "The stream is overwritten. Or there is one stream, the gradient vanishes and `token_spread` "
     "is below 0.001. A router's losses hide both, so with them a fifth of that overwriting is "
     "enough."},
    {"no_progress", Health::undecided,
     "The logits are large, or the held-out loss is going up, or the run is past 200 steps and "
     "twice its expected steps, or it has none. On a task that needs context, a learning rate "
     "above three times the usual one also counts, as it does in a watched run that was not given "
     "the no-blocks loss."},
    {"rate_too_low", Health::undecided, "The expected steps are more than 500 times the run's."},
    {"learning", Health::slow, "None of the above applies."}};
static_assert(std::size(kRules) == size_t(Rule::learning) + 1);
const char* rule_name(Rule rule);

struct Diagnosis {
  Rule rule = Rule::interrupted;
  // In their order. Of a healthy or slow run, only those that are worth a warning.
  std::vector<Sign> signs = {};
  std::optional<Onset> onset = std::nullopt;

  Health health() const;
  bool is_failure() const { return diagnosis::is_failure(health()); }
  const Sign* find(SignKind kind) const;  // null if it has none
};

Diagnosis diagnose(const Symptoms& run);

// The rule by which a run is bound to fail, from its steps up to a milestone, provided that
// neither its learning rate nor its weights decay. docs/search.md states
// the conditions.
std::optional<Rule> certain_failure(const Symptoms& run);

// Where the trouble began: the first sign that can lead to it, came before it, and was not there
// while the run still learnt. Without one it is the trouble's own sign, or else null.
const Sign* first_sign(const Symptoms& run, const Diagnosis& diagnosis);

}  // namespace depthscope::diagnosis
