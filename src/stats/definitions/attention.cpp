#include "stats/accumulator.hpp"

namespace depthscope::stats {
namespace {

struct AttentionSummary {
  double entropy = 0, max_logit = -std::numeric_limits<double>::infinity(), first_key = 0;
  double queries = 0, later_queries = 0;

  void add(const AttentionHead& head) {
    entropy += head.entropy_sum;
    max_logit = larger(max_logit, head.max_logit);
    first_key += head.first_key_sum;
    queries += double(head.queries);
    later_queries += double(head.queries - 1);
  }
  std::array<double, 3> value() const {
    return {entropy / queries, max_logit, first_key / later_queries};
  }
};

}  // namespace

Definition attention() {
  return define<AttentionSummary, Reads::attention_heads>(
      Axes::step_layer, Tier::all,
      {{"attention_entropy", "mean entropy of the rows of attention weights, in nats",
        "Under --attention-sinks, this and attention_sink are of the keys' shares among "
        "themselves."},
       {"attention_max_logit", "largest unmasked attention logit",
        "Logits that keep growing are a common sign of instability. Without RoPE, Adam turns "
        "rounding errors in the keys' bias into small shifts of this value, which change no "
        "attention weight."},
       {"attention_sink",
        "mean attention weight on a sequence's first token, over heads and later queries",
        "In cross-attention it is the first token of the source."}});
}

}  // namespace depthscope::stats
