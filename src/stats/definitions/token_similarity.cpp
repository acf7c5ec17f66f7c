#include "stats/accumulator.hpp"

namespace depthscope::stats {
namespace {

struct TokenSimilarity {
  double cosines = 0, pairs = 0;

  template <class T>
  void add(const Tokens<T>& sequence) {
    const Matrix<T>& x = sequence.output;
    if (x.rows < 2) return;
    cosines += x.kernels->cosine_sum(x.rows, x.cols, x.data, nullptr, sequence.workspace.data());
    pairs += double(x.rows) * double(x.rows - 1);
  }
  void merge(const TokenSimilarity& later) {
    cosines += later.cosines;
    pairs += later.pairs;
  }
  double value() const { return pairs > 0 ? cosines / pairs : std::nan(""); }
};

}  // namespace

Definition token_similarity() {
  return define<TokenSimilarity, Reads::sequences>(
      Axes::step_layer, Tier::all,
      {{"token_similarity",
        "mean cosine between the sublayer's outputs at different positions of a sequence",
        "At 1 the tokens have collapsed: they all have the same vector, which is known as rank "
        "collapse."}});
}

}  // namespace depthscope::stats
