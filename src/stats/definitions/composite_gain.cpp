#include "stats/accumulator.hpp"

namespace depthscope::stats {
namespace {

// Along the skip path, x becomes P·x and its gradient Pᵀ times the later one. The largest absolute
// row sum of each matrix is the most by which it can raise the largest stream.
struct CompositeGain {
  double forward = 0, backward = 0, count = 0;

  // The largest sum of n entries that are `along` apart.
  static double largest_sum(const double* matrix, int64_t n, int64_t along, int64_t across) {
    double largest = 0;
    for (int64_t line = 0; line < n; ++line) {
      double sum = 0;
      for (int64_t i = 0; i < n; ++i) sum += std::abs(matrix[line * across + i * along]);
      largest = larger(largest, sum);
    }
    return largest;
  }

  template <class T>
  void add(const Tokens<T>& tokens) {
    const Matrix<double>& products = tokens.composite_mixing;
    const int64_t n = std::lround(std::sqrt(double(products.cols)));
    for (int64_t token = 0; token < products.rows; ++token) {
      forward += largest_sum(products.row(token), n, 1, n);
      backward += largest_sum(products.row(token), n, n, 1);
    }
    count += double(products.rows);
  }
  void merge(const CompositeGain& later) {
    forward += later.forward;
    backward += later.backward;
    count += later.count;
  }
  std::array<double, 2> value() const { return {forward / count, backward / count}; }
};

}  // namespace

Definition composite_gain() {
  return define<CompositeGain, Reads::tokens>(
             Axes::step_layer, Tier::all,
             {{"composite_gain",
               "mean over tokens of the largest absolute row sum of the product of the mixing "
               "matrices up to this sublayer",
               "It says how much the mixing can amplify a stream, and starts at 1. A sublayer's "
               "mixing matrix is the first `m` in `update` that multiplies the incoming streams, "
               "as in `m@x`."},
              {"composite_grad_gain",
               "mean over tokens of the largest absolute column sum of the product of the mixing "
               "matrices up to this sublayer",
               "It says the same of the gradient. In `mhc` it exceeds 1 as far as the Sinkhorn "
               "iterations have not converged."}})
      .only_with(Needs::mixing_matrix);
}

}  // namespace depthscope::stats
