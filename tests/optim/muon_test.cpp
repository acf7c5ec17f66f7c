// Muon's products against its effect on singular values. tests/reference has whole runs.
#include <cmath>
#include <numbers>

#include "optim/catalogue.hpp"
#include "support/catch.hpp"

namespace depthscope::optim {
namespace {

// Element i of the k-th orthonormal cosine vector of length n.
double basis(int64_t k, int64_t i, int64_t n) {
  return std::sqrt((k == 0 ? 1.0 : 2.0) / double(n)) *
         std::cos(std::numbers::pi * (double(i) + 0.5) * double(k) / double(n));
}

std::vector<double> with_singular_values(const std::vector<double>& values, int64_t rows,
                                         int64_t cols) {
  std::vector<double> matrix(rows * cols);
  for (int64_t i = 0; i < rows * cols; ++i) {
    for (int64_t k = 0; k < std::ssize(values); ++k) {
      matrix[i] += values[k] * basis(k, i / cols, rows) * basis(k + 1, i % cols, cols);
    }
  }
  return matrix;
}

}  // namespace

TEST_CASE("Muon maps each singular value of the gradient by its polynomial, in any shape") {
  const auto kernels = kernels::kernels_for<double>("");
  alignas(64) static std::array<double, kernels::kWorkspace> packing;
  for (const auto& [rows, cols] : {std::pair<int64_t, int64_t>(5, 37), {37, 5}, {19, 19}}) {
    for (const MuonScale scale : {MuonScale::rms, MuonScale::original}) {
      CAPTURE(rows, cols, scale);
      std::vector<double> singular{12, 4, 3};  // of norm 13
      const std::vector<double> gradient = with_singular_values(singular, rows, cols);
      const double size = scale == MuonScale::rms
                              ? 0.2 * std::sqrt(std::max(rows, cols))
                              : std::sqrt(std::max(1.0, double(cols) / double(rows)));
      for (double& s : singular) {
        s /= 13;
        for (int round = 0; round < 5; ++round)
          s = 3.4445 * s - 4.775 * std::pow(s, 3) + 2.0315 * std::pow(s, 5);
        s *= -0.1 * size;
      }
      const auto muon =
          for_block_matrices("muon").create<double>({.momentum = 0.95, .muon_scale = scale});
      std::vector<double> weights(rows * cols), mean(rows * cols),
          workspace(muon->workspace(rows, cols));
      Update<double> update(kernels, packing.data(), false);
      update.set_gradient(gradient.data(), 0.25);
      update.rows = rows;
      update.cols = cols;
      update.weights = weights.data();
      update.state = {mean.data()};
      update.workspace = workspace.data();
      update.rate = 0.1;
      CHECK(muon->apply(update).finite);
      CHECK_THAT(weights, Catch::Matchers::Approx(with_singular_values(singular, rows, cols))
                              .epsilon(0)
                              .margin(1e-12));
      CHECK(mean[1] == Approx(0.05 * 0.25 * gradient[1]));
    }
  }
}

}  // namespace depthscope::optim
