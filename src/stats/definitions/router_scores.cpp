#include <numeric>

#include "stats/accumulator.hpp"

namespace depthscope::stats {
namespace {

struct RouterScores {
  double entropy = 0, balance = 0, squared_log_sum = 0, count = 0;

  template <class T>
  void add(const Tokens<T>& tokens) {
    const auto& [logits, scores, loads] = tokens.router;
    const int64_t experts = scores.cols;
    const double total = std::accumulate(loads, loads + experts, 0.0);
    for (int64_t token = 0; token < scores.rows; ++token) {
      const std::span<const T> z(logits.row(token), experts), s(scores.row(token), experts);
      const double sum = std::accumulate(s.begin(), s.end(), 0.0), top = std::ranges::max(z);
      double exponentials = 0;
      for (int64_t i = 0; i < experts; ++i) {
        const double p = s[i] / sum;
        if (p != 0) entropy -= p * std::log(p);
        balance += double(experts) * loads[i] / total * p;
        exponentials += std::exp(z[i] - top);
      }
      squared_log_sum += std::pow(top + std::log(exponentials), 2);
    }
    count += double(scores.rows);
  }
  void merge(const RouterScores& later) {
    entropy += later.entropy;
    balance += later.balance;
    squared_log_sum += later.squared_log_sum;
    count += later.count;
  }
  std::array<double, 3> value() const {
    return {entropy / count, balance / count, squared_log_sum / count};
  }
};

}  // namespace

Definition router_scores() {
  return define<RouterScores, Reads::tokens>(
             Axes::step_layer, Tier::all,
             {{"router_entropy", "mean entropy of a token's scores for the experts, in nats",
               "Sigmoid scores are first divided by their sum."},
              {"router_balance", "balance loss of the router, without its coefficient",
               "It is 1 under an even load. Each micro-batch counts its own loads."},
              {"router_z", "z-loss of the router, without its coefficient"}})
      .only_with(Needs::experts)
      .taking([](const Sizes& sizes) { return 500.0 * double(sizes.tokens * sizes.experts); });
}

}  // namespace depthscope::stats
