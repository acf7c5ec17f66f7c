// Each kernel on one core, beside Eigen as a portable build compiles it.
#include <fmt/format.h>
#include <omp.h>

#include <Eigen/Core>
#include <functional>
#include <random>

#include "autodiff/arena.hpp"
#include "benchmark.hpp"
#include "kernels/kernels.hpp"

namespace depthscope::benchmark {
namespace {

using Matrix = Eigen::Map<Eigen::Matrix<float, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>>;
using Work = std::function<void()>;

// The best of five stretches of 40 ms.
double seconds(const Work& work) {
  double best = 1e9;
  for (int trial = 0; trial < 5; ++trial) {
    const double start = omp_get_wtime();
    int calls = 0;
    for (; omp_get_wtime() - start < 0.04; calls += 4) {
      for (int i = 0; i < 4; ++i) work();
    }
    best = std::min(best, (omp_get_wtime() - start) / calls);
  }
  return best;
}

}  // namespace

void print_kernel_table() {
  constexpr int64_t kRoom = (1 << 20) + 80;
  const auto kernels = kernels::kernels_for<float>("");
  const autodiff::Arena arena(5 * kRoom * sizeof(float));
  float *const a = arena.data<float>(), *const b = a + kRoom, *const c = b + kRoom,
               *const d = c + kRoom, *const workspace = d + kRoom;
  kernels.draw(kernels::Distribution::normal, {1, 1}, 0, 2 * kRoom, 1, a);
  const double limit = machine_limit(1);
  const auto row = [&](const std::string& name, double flops, const Work& ours, const Work& eigen) {
    const double time = seconds(ours), theirs = seconds(eigen);
    fmt::print("{:<30}{:>10.2f}{:>10.2f}{:>8.1f}{:>10}\n", name, time * 1e6, theirs * 1e6,
               theirs / time, flops > 0 ? fmt::format("{:.0f}%", 100 * flops / time / limit) : "");
  };
  fmt::print("{:<30}{:>10}{:>10}{:>8}{:>10}\n", "kernel, one core", "ours µs", "Eigen µs", "ratio",
             "of limit");
  for (const std::array<int64_t, 3> size : {std::array<int64_t, 3>{32, 32, 32},
                                            {128, 64, 64},
                                            {133, 200, 200},
                                            {256, 512, 128},
                                            {256, 2048, 512}}) {
    const int64_t m = size[0], n = size[1], k = size[2];
    row(
        fmt::format("product {} x {} x {}", m, n, k), 2.0 * double(m * n * k),
        [&] {
          kernels.product({m, n, k, {a, k}, {b, n}, c, n}, workspace);
        },
        [&] { Matrix(c, m, n).noalias() = Matrix(a, m, k) * Matrix(b, k, n); });
  }
  constexpr int64_t kRows = 128, kCols = 64, kSize = kRows * kCols;
  Matrix x(a, kRows, kCols), y(b, kRows, kCols), out(c, kRows, kCols), other(d, kRows, kCols);
  row(
      "scale, add, norm 128 x 64", 0,
      [&] {
        kernels.normalize({kernels::NormKind::layer, kRows, kCols, 1e-5F, 2, 1, a, b, nullptr,
                           nullptr, c, nullptr, d, d + kRows});
      },
      [&] {
        for (int64_t r = 0; r < kRows; ++r) {
          auto z = out.row(r).array();
          z = 2 * x.row(r).array() + y.row(r).array();
          z -= z.mean();
          z *= 1 / std::sqrt(z.square().mean() + 1e-5F);
        }
      });
  row(
      "gelu 8192", 0,
      [&] { kernels.activate(kernels::ActivationFunction::gelu, kSize, a, c, nullptr); },
      [&] { out = x.unaryExpr([](float v) { return v * (1 + std::erf(v * 0.70710678F)) / 2; }); });
  volatile double sink = 0;
  row(
      "variance in double 8192", 0, [&] { sink = kernels.moments(kSize, a).centred_squares; },
      [&] { sink = (x.cast<double>().array() - x.cast<double>().mean()).square().sum(); });
  other.setOnes();
  row(
      "adam 8192", 0,
      [&] {
        kernels.adamw_update({kSize, b, a, c, d, 1, 1, 1e-9, 0.9, 0.98, 1, 1e-8, false});
      },
      [&] {
        out = 0.9F * out + 0.1F * x;
        other = 0.98F * other + 0.02F * x.cwiseAbs2();
        y.array() -= 1e-9F * out.array() / (other.array().sqrt() + 1e-8F);
      });
  std::mt19937 random(1);
  std::normal_distribution<float> normal;
  row(
      "normal draws 8192", 0,
      [&] {
        kernels.draw(kernels::Distribution::normal, {1, 2}, 0, kSize, 1, c);
      },
      [&] { out = x.unaryExpr([&](float /*unused*/) { return normal(random); }); });
}

}  // namespace depthscope::benchmark
