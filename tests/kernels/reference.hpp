// What the kernel tests share. The plain twins are Eigen expressions in double.
#pragma once

#include <Eigen/Core>
#include <cmath>
#include <limits>
#include <random>
#include <vector>

#include "kernels/isa.hpp"
#include "kernels/kernels.hpp"
#include "support/catch.hpp"

namespace depthscope::testing {

using Matrix = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
inline constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
inline constexpr double kInfinity = std::numeric_limits<double>::infinity();

inline std::mt19937 generator;

// Normal values that float32 holds exactly.
inline Matrix random_matrix(int64_t rows, int64_t cols, double scale = 1) {
  std::normal_distribution<double> normal(0, scale);
  Matrix m(rows, cols);
  for (double* x = m.data(); x != m.data() + m.size(); ++x) *x = float(normal(generator));
  return m;
}

// Exactly as large as the matrix, so that the sanitizer sees a step beyond it.
template <class T>
std::vector<T> stored(const Matrix& m) {
  return {m.data(), m.data() + m.size()};
}

// The largest error in units of T's epsilon × max(floor, largest value); infinite unless the same
// elements are not finite.
template <class T>
double epsilons(const std::vector<T>& got, const Matrix& want, double floor = 1) {
  double worst = 0, largest = floor;
  for (int64_t i = 0; i < want.size(); ++i) {
    const double expected = want.data()[i];
    if (std::isfinite(expected) != std::isfinite(got.at(i))) return kInfinity;
    if (!std::isfinite(expected)) continue;
    worst = std::max(worst, std::abs(got[i] - expected));
    largest = std::max(largest, std::abs(expected));
  }
  return worst / largest / std::numeric_limits<T>::epsilon();
}

// The kernels of each instruction set in turn: GENERATE reruns the test case. Each pass starts the
// draws again, since Catch2 3 runs test cases in a random order.
template <class T>
kernels::Kernels<T> each_isa() {
  const std::string isa = GENERATE(from_range(kernels::isa_names()));
  UNSCOPED_INFO("isa " << isa);
  generator.seed(7);
  return kernels::kernels_for<T>(isa);
}

}  // namespace depthscope::testing
