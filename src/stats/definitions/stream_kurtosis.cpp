// mean(s⁴)/mean(s²)² over features, where sⱼ is the RMS of feature j over tokens. It is 1 if all
// features are equally large, and the width if one of them holds everything.
#include <numeric>

#include "stats/accumulator.hpp"

namespace depthscope::stats {
namespace {

struct StreamKurtosis {
  std::vector<double> squares;  // of each feature, summed over tokens

  explicit StreamKurtosis(const Sizes& sizes) : squares(sizes.width) {}
  static int64_t bytes(const Sizes& sizes) { return sizes.width * sizeof(double); }

  template <class T>
  void add(const Tokens<T>& tokens) {
    const Matrix<T>& x = tokens.output;
    x.kernels->add_column_squares(x.rows, x.cols, x.data, nullptr, squares.data());
  }
  void merge(const StreamKurtosis& later) {
    for (size_t j = 0; j < squares.size(); ++j) squares[j] += later.squares[j];
  }
  // Each sum is divided by the total first, so that no fourth power overflows.
  double value() const {
    const double total = std::accumulate(squares.begin(), squares.end(), 0.0);
    double shares = 0;
    for (const double sum : squares) shares += (sum / total) * (sum / total);
    return shares * double(squares.size());
  }
};

}  // namespace

Definition stream_kurtosis() {
  return define<StreamKurtosis, Reads::tokens>(
      Axes::step_layer, Tier::all,
      {{"stream_kurtosis",
        "mean(s^4)/mean(s^2)^2 over features, for each feature's RMS s in the sublayer's output",
        "It is 1 if all features are equally large, and equals the width if only one is not 0."}});
}

}  // namespace depthscope::stats
