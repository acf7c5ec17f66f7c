// With u the unit vectors of the n tokens, the cosines of all pairs add up to |Σu|² − n.
#include <numeric>

#include "stats/accumulator.hpp"

namespace depthscope::stats {
namespace {

struct HeadTokenSimilarity {
  std::vector<double> sum;       // of the unit vectors
  double units = 0, tokens = 0;  // a token of zeros has no unit vector, and its cosines count as 0

  explicit HeadTokenSimilarity(const Sizes& sizes) : sum(sizes.width) {}
  static int64_t bytes(const Sizes& sizes) { return sizes.width * sizeof(double); }

  template <class T>
  void add(const Output<T>& output) {
    const Matrix<T>& input = output.head_input;
    tokens += double(input.rows);
    for (int64_t token = 0; token < input.rows; ++token) {
      const T* const x = input.row(token);
      double squares = 0;
      for (size_t j = 0; j < sum.size(); ++j) squares += double(x[j]) * double(x[j]);
      if (squares == 0) continue;
      units += 1;
      const double inverse = 1 / std::sqrt(squares);
      for (size_t j = 0; j < sum.size(); ++j) sum[j] += double(x[j]) * inverse;
    }
  }
  void merge(const HeadTokenSimilarity& later) {
    for (size_t j = 0; j < sum.size(); ++j) sum[j] += later.sum[j];
    units += later.units;
    tokens += later.tokens;
  }
  double value() const {
    const double cosines = std::inner_product(sum.begin(), sum.end(), sum.begin(), 0.0) - units;
    return tokens > 1 ? cosines / (tokens * (tokens - 1)) : std::nan("");
  }
};

}  // namespace

Definition head_token_similarity() {
  return define<HeadTokenSimilarity, Reads::validation_output>(
      Axes::step, Tier::all,
      {{"head_token_similarity",
        "mean cosine between what enters the output layer at different tokens of the held-out "
        "batch",
        "Tokens of different sequences are compared too. At 1, the output layer cannot tell the "
        "tokens apart."}});
}

}  // namespace depthscope::stats
