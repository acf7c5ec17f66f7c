// The similarity that is left once all that the batch's tokens have in common is taken away.
#include <Eigen/Core>

#include "stats/accumulator.hpp"

namespace depthscope::stats {
namespace {

struct CentredTokenSimilarity {
  Eigen::MatrixXd columns;    // [width, tokens], without the first of each sequence
  std::vector<int64_t> ends;  // of the sequences among them
  int64_t count = 0, sequences = 0;

  explicit CentredTokenSimilarity(const Sizes& sizes)
      : columns(Eigen::MatrixXd::Zero(sizes.width, sizes.tokens)), ends(sizes.tokens) {}
  static int64_t bytes(const Sizes& sizes) {
    return (sizes.tokens + 1) * (sizes.width + 1) * sizeof(double);
  }

  template <class T>
  void add(const Tokens<T>& sequence) {
    const Matrix<T>& x = sequence.output;
    std::copy_n(x.row(1), x.size() - x.cols, columns.data() + count * x.cols);
    ends[sequences++] = count += x.rows - 1;
  }

  double value() {
    const Eigen::VectorXd mean = columns.leftCols(count).rowwise().sum() / double(count);
    double cosines = 0, pairs = 0;
    for (int64_t sequence = 0, first = 0; sequence < sequences; first = ends[sequence++]) {
      auto units = columns.middleCols(first, ends[sequence] - first);
      for (auto unit : units.colwise()) (unit -= mean).normalize();
      cosines += units.rowwise().sum().squaredNorm() - units.squaredNorm();
      pairs += double(units.cols()) * double(units.cols() - 1);
    }
    return pairs > 0 ? cosines / pairs : std::nan("");
  }
};

}  // namespace

Definition centred_token_similarity() {
  return define<CentredTokenSimilarity, Reads::batch>(
      Axes::step_layer, Tier::by_name,
      {{"centred_token_similarity",
        "token_similarity without the first position, once the batch's mean token is subtracted",
        "It is close to 0 if the batch has only one sequence."}});
}

}  // namespace depthscope::stats
