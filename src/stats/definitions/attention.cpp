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
      {{"attention_entropy", "mean entropy of the rows of attention weights, in nats"},
       {"attention_max_logit", "largest unmasked attention logit"},
       {"attention_sink",
        "mean attention weight on a sequence's first token, over heads and later queries"}});
}

}  // namespace depthscope::stats
