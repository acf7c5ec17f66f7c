#include "stats/accumulator.hpp"

namespace depthscope::stats {
namespace {

// Weights need not be a softmax's, so each counts by its share p of the sum of their sizes s.
// Then −Σ p·log p = log Σ s − Σ s·log s / Σ s.
struct DepthEntropy {
  double entropy = 0, count = 0;

  template <class T>
  void add(const Tokens<T>& tokens) {
    const Matrix<T>& weights = tokens.depth_weights;
    for (int64_t token = 0; token < weights.rows; ++token) {
      double sum = 0, weighted_logs = 0;
      for (const T weight : std::span(weights.row(token), weights.cols)) {
        const double size = std::abs(weight);
        sum += size;
        if (size > 0) weighted_logs += size * std::log(size);
      }
      entropy += std::log(sum) - weighted_logs / sum;
    }
    count += double(weights.rows);
  }
  void merge(const DepthEntropy& later) {
    entropy += later.entropy;
    count += later.count;
  }
  double value() const { return entropy / count; }
};

}  // namespace

Definition depth_entropy() {
  return define<DepthEntropy, Reads::tokens>(
             Axes::step_layer, Tier::all,
             {{"depth_entropy",
               "mean over tokens of the entropy of the weights on earlier outputs, in nats",
               "It is log k for equal weights on k outputs, and 0 for a single one. The weights "
               "are the first `p` that `update` uses as `p@earlier`, with their absolute values "
               "normalised to a sum of 1."}})
      .only_with(Needs::depth_weights);
}

}  // namespace depthscope::stats
