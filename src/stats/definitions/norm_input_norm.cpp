#include "stats/accumulator.hpp"

namespace depthscope::stats {
namespace {

struct NormInputNorm {
  double lengths = 0, count = 0;

  template <class T>
  static double length(const Tokens<T>& tokens, int64_t token) {
    if (tokens.norm_input_lengths != nullptr) return tokens.norm_input_lengths[token];
    if (tokens.norm_input == nullptr) return std::nan("");
    const int64_t width = tokens.output.cols;
    return std::sqrt(tokens.output.kernels->sum_squares(width, tokens.norm_input + token * width));
  }

  template <class T>
  void add(const Tokens<T>& tokens) {
    for (int64_t token = 0; token < tokens.output.rows; ++token) lengths += length(tokens, token);
    count += double(tokens.output.rows);
  }
  void merge(const NormInputNorm& later) {
    lengths += later.lengths;
    count += later.count;
  }
  double value() const { return lengths / count; }
};

}  // namespace

Definition norm_input_norm() {
  return define<NormInputNorm, Reads::tokens>(
      Axes::step_layer, Tier::basic,
      {{"norm_input_norm",
        "mean over tokens of the L2 norm of what enters the last norm that the rule evaluates"}});
}

}  // namespace depthscope::stats
