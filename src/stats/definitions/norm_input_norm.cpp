#include <numeric>

#include "stats/accumulator.hpp"

namespace depthscope::stats {
namespace {

struct NormInputNorm {
  double lengths = 0, count = 0;

  template <class T>
  void add(const Tokens<T>& tokens) {
    const auto [kernels, unused, token_count, width] = tokens.output;
    const int64_t rows = token_count * tokens.norm_inputs;
    count += double(rows);
    if (tokens.norm_input_lengths != nullptr) {
      lengths =
          std::accumulate(tokens.norm_input_lengths, tokens.norm_input_lengths + rows, lengths);
    } else if (tokens.norm_input == nullptr) {
      lengths = std::nan("");
    } else {
      for (int64_t row = 0; row < rows; ++row) {
        lengths += std::sqrt(kernels->sum_squares(width, tokens.norm_input + row * width));
      }
    }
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
        "mean over tokens of the L2 norm of what enters the sublayer's last normalisation"}});
}

}  // namespace depthscope::stats
