#include <numeric>

#include "stats/accumulator.hpp"

namespace depthscope::stats {
namespace {

// Σ_{j≠k} u_j·u_k = |Σ u|² − Σ|u|² for a token's streams u, scaled to length 1.
struct StreamCosine {
  double cosines = 0, pairs = 0;

  template <class T>
  void add(const Tokens<T>& tokens) {
    const std::span<double> sum = tokens.workspace;
    const int64_t width = tokens.output.cols;
    for (int64_t token = 0; token < tokens.output.rows; ++token) {
      std::ranges::fill(sum, 0.0);
      double count = 0;
      for (const Matrix<T>& named : tokens.streams) {
        for (const T* x = named.row(token); x < named.row(token + 1); x += width, ++count) {
          const double squares = named.kernels->sum_squares(width, x);
          if (squares == 0) continue;  // A stream of zeros has cosine 0 with any other.
          const double inverse = 1 / std::sqrt(squares);
          for (int64_t i = 0; i < width; ++i) sum[i] += inverse * x[i];
          cosines -= 1;
        }
      }
      cosines += std::transform_reduce(sum.begin(), sum.end(), sum.begin(), 0.0);
      pairs += count * (count - 1);
    }
  }
  void merge(const StreamCosine& later) {
    cosines += later.cosines;
    pairs += later.pairs;
  }
  double value() const { return cosines / pairs; }
};

}  // namespace

Definition stream_cosine() {
  return define<StreamCosine, Reads::tokens>(
             Axes::step_layer, Tier::all,
             {{"stream_cosine", "mean cosine between two of a token's streams after the sublayer",
               "At 1 the streams all point the same way, as they do at initialisation."}})
      .only_with(Needs::several_streams);
}

}  // namespace depthscope::stats
