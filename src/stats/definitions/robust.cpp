// Variance and similarity that massive activations do not swamp. Those sit at a sequence's first
// position and in a few features, so that position is left out and every feature counts the same.
#include <Eigen/Core>

#include "stats/accumulator.hpp"

namespace depthscope::stats {
namespace {

struct Robust {
  // For each feature: the mean, and the sum of the squared distances from it.
  Eigen::ArrayXd means, squares;
  double tokens = 0, cosines = 0, pairs = 0;

  explicit Robust(const Sizes& sizes)
      : means(Eigen::ArrayXd::Zero(sizes.width)), squares(means), scales_(means) {}
  static int64_t bytes(const Sizes& sizes) { return 3 * (sizes.width + 4) * sizeof(double); }

  // A fresh accumulator takes one sequence, and merges the others.
  template <class T>
  void add(const Tokens<T>& sequence) {
    const Matrix<T>& x = sequence.output;
    if (x.rows < 2) return;
    tokens = double(x.rows - 1);
    x.kernels->add_column_squares(x.rows - 1, x.cols, x.row(1), means.data(), squares.data());
    scales_ = squares + tokens * means.square();
    scales_ = (scales_ == 0).select(0, scales_.rsqrt());
    cosines = x.kernels->cosine_sum(x.rows - 1, x.cols, x.row(1), scales_.data(),
                                    sequence.workspace.data());
    pairs = tokens * (tokens - 1);
  }
  void merge(const Robust& later) {
    if (later.tokens == 0) return;
    const double share = later.tokens / (tokens + later.tokens);
    squares += later.squares + (later.means - means).square() * (tokens * share);
    means += (later.means - means) * share;
    tokens += later.tokens;
    cosines += later.cosines;
    pairs += later.pairs;
  }
  std::array<double, 2> value() {
    const double similarity = pairs > 0 ? cosines / pairs : std::nan("");
    if (tokens == 0 || squares.hasNaN()) return {std::nan(""), similarity};
    double *const first = squares.data(), *const middle = first + squares.size() / 2;
    std::nth_element(first, middle, first + squares.size());
    const double below = squares.size() % 2 == 0 ? *std::max_element(first, middle) : *middle;
    return {(below + *middle) / 2 / tokens, similarity};
  }

 private:
  Eigen::ArrayXd scales_;
};

}  // namespace

Definition robust() {
  return define<Robust, Reads::sequences>(
      Axes::step_layer, Tier::all,
      {{"robust_variance",
        "median over features of the output's variance over tokens, without the first position",
        "It ignores massive activations, and any vector that all tokens share."},
       {"robust_token_similarity",
        "token_similarity without the first position, once each feature is divided by its RMS",
        "It ignores massive activations, and 1 still means that the tokens have collapsed."}});
}

}  // namespace depthscope::stats
