// Muon (Jordan et al. 2024), with the settings of torch.optim.Muon: a matrix moves along its
// Nesterov momentum, after that has been made nearly orthogonal. Here this is done in the
// precision of the weights.
#include <algorithm>
#include <cmath>

#include "optim/optimizer.hpp"

namespace depthscope::optim {
namespace {

constexpr int kRounds = 5;
constexpr double kLinear = 3.4445, kCubic = -4.7750, kQuintic = 2.0315;
constexpr double kLeastNorm = 1e-7;

template <class T>
class Muon final : public Optimizer<T> {
 public:
  explicit Muon(const Hyperparameters& settings) : settings_(settings) {}

  int state_tensors() const override { return 1; }
  int64_t workspace(int64_t rows, int64_t cols) const override {
    const int64_t side = std::min(rows, cols);
    return 2 * rows * cols + 2 * side * side;
  }
  double flops(int64_t rows, int64_t cols) const override {
    const auto side = double(std::min(rows, cols));
    return kRounds * 2 * side * (2 * double(rows * cols) + side * side);
  }
  // An update has the spectral norm rate × scale. That, times √(in/out), must stay the same.
  double rate_factor(const WidthRatios& ratios, int64_t rows, int64_t cols) const override {
    const auto in = double(rows), out = double(cols);
    return scale(in / ratios.in, out / ratios.out) / scale(in, out) *
           std::sqrt(ratios.out / ratios.in);
  }

  Change apply(const Update<T>& update) const override {
    const double momentum = settings_.momentum;
    T *const mean = update.state[0], *const x = update.workspace;
    update.add_gradient(momentum, mean, 1 - momentum, mean);
    update.add_gradient(momentum, mean, 1 - momentum, x);
    // The Frobenius norm bounds every singular value, so they are all at most 1 after this.
    const double norm = std::sqrt(update.kernels.sum_squares(update.size(), x));
    update.combine(update.size(), 1 / std::max(norm, kLeastNorm), x, 0, nullptr, x);
    return update.move_along(newton_schulz(update),
                             scale(double(update.rows), double(update.cols)));
  }

 private:
  double scale(double in, double out) const {
    return settings_.muon_scale == MuonScale::rms ? 0.2 * std::sqrt(std::max(in, out))
                                                  : std::sqrt(std::max(1.0, out / in));
  }

  // Each round maps the singular values s of X, at the start of the workspace, to a·s + b·s³ +
  // c·s⁵. With the Gram matrix G of X's shorter side and P = a·I + b·G + c·G², that is P·X or X·P.
  static const T* newton_schulz(const Update<T>& update) {
    const int64_t rows = update.rows, cols = update.cols, side = std::min(rows, cols);
    const bool wide = rows <= cols;
    T *x = update.workspace, *next = x + update.size();
    T *const gram = next + update.size(), *const p = gram + side * side;
    for (int round = 0; round < kRounds; ++round, std::swap(x, next)) {
      update.multiply(
          {side, side, std::max(rows, cols), {x, cols, !wide}, {x, cols, wide}, gram, side});
      update.multiply({side, side, side, {gram, side}, {gram, side}, p, side});
      update.kernels.combine(side * side, T(kQuintic), p, T(kCubic), gram, p);
      for (int64_t i = 0; i < side; ++i) p[i * side + i] += T(kLinear);
      update.kernels.round_in_place(update.format, side * side, p);
      const kernels::Operand<T> polynomial{p, side}, matrix{x, cols};
      update.multiply(
          {rows, cols, side, wide ? polynomial : matrix, wide ? matrix : polynomial, next, cols});
    }
    return x;
  }

  Hyperparameters settings_;
};

}  // namespace

Definition muon() {
  return {.name = "muon",
          .factories = factories_of<Muon>(),
          .options = {"momentum", "muon_scale"},
          .default_momentum = 0.95,
          .for_other_parameters = "adam"};
}

}  // namespace depthscope::optim
