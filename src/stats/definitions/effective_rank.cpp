// The effective rank of Roy and Vetterli (2007): from 1 to the smaller of tokens and width.
#include <Eigen/Eigenvalues>

#include "stats/accumulator.hpp"

namespace depthscope::stats {
namespace {

struct EffectiveRank {
  Eigen::MatrixXd columns;  // [width, tokens]
  int64_t count = 0;        // of tokens so far

  explicit EffectiveRank(const Sizes& sizes)
      : columns(Eigen::MatrixXd::Zero(sizes.width, sizes.tokens)) {}
  // value() also takes the Gram matrix, the solver's copy of it, and the product's packed operands.
  static int64_t bytes(const Sizes& sizes) {
    const int64_t rank = std::min(sizes.tokens, sizes.width);
    return (2 * sizes.tokens * sizes.width + 2 * rank * rank) * sizeof(double);
  }

  template <class T>
  void add(const Tokens<T>& sequence) {
    std::copy_n(sequence.output.data, sequence.output.size(), columns.col(count).data());
    count += sequence.output.rows;
  }

  // The singular values are the roots of the eigenvalues of the smaller Gram matrix.
  double value() {
    auto x = columns.leftCols(count);
    const double largest = x.cwiseAbs().maxCoeff();
    if (!x.allFinite() || largest == 0) return std::nan("");
    x /= largest;  // so that no square overflows
    const int64_t rank = std::min(x.rows(), x.cols());
    Eigen::MatrixXd gram = Eigen::MatrixXd::Zero(rank, rank);
    if (rank == x.rows()) {
      gram.selfadjointView<Eigen::Lower>().rankUpdate(x);
    } else {
      gram.selfadjointView<Eigen::Lower>().rankUpdate(x.transpose());
    }
    const Eigen::SelfAdjointEigenSolver<Eigen::MatrixXd> solver(gram, Eigen::EigenvaluesOnly);
    // Eigenvalues that are within the rounding error of the largest are zeros.
    const double noise =
        4 * std::numeric_limits<double>::epsilon() * solver.eigenvalues()[rank - 1];
    double sum = 0, weighted_logs = 0;
    for (const double eigenvalue : solver.eigenvalues()) {
      if (eigenvalue <= noise) continue;
      const double singular = std::sqrt(eigenvalue);
      sum += singular;
      weighted_logs += singular * std::log(singular);
    }
    return std::exp(std::log(sum) - weighted_logs / sum);  // the entropy of singular/sum
  }
};

}  // namespace

Definition effective_rank() {
  return define<EffectiveRank, Reads::batch>(
             Axes::step_layer, Tier::by_name,
             {{"effective_rank",
               "exp of the entropy of the normalised singular values of the sublayer's output",
               "The output is taken as a tokens × width matrix, and singular values below 3e-8 of "
               "the largest count as 0."}})
      .taking([](const Sizes& sizes) {
        const auto rank = double(std::min(sizes.tokens, sizes.width));
        return rank * (15 * double(sizes.tokens * sizes.width) + 40 * rank * rank + 4000 * rank);
      });
}

}  // namespace depthscope::stats
