// Elementwise kernels, reductions, the optimiser's update and the draws, against plain twins.
#include <numbers>

#include "base/threefry.hpp"
#include "kernels/reference.hpp"

namespace depthscope::testing {
namespace {

using kernels::ActivationFunction;
using kernels::Distribution;

constexpr std::array<int64_t, 7> kLengths{1, 7, 16, 32, 33, 64, 203};

// The value and the slope.
std::pair<double, double> plain_curve(ActivationFunction curve, double x) {
  const double below = std::erfc(-x / std::numbers::sqrt2) / 2, sigmoid = 1 / (1 + std::exp(-x));
  switch (curve) {
    case ActivationFunction::gelu:
      return {x * below, below + x * std::exp(-x * x / 2) / std::sqrt(2 * std::numbers::pi)};
    case ActivationFunction::relu:
      return {x < 0 ? 0 : x, x > 0 ? 1 : 0};
    case ActivationFunction::silu:
      return {x * sigmoid, sigmoid + x * sigmoid / (1 + std::exp(x))};
    case ActivationFunction::sigmoid:
      return {sigmoid, sigmoid / (1 + std::exp(x))};
    case ActivationFunction::gelu_tanh: {
      const double c = std::sqrt(2 / std::numbers::pi), u = c * (x + 0.044715 * x * x * x);
      const double half = 1 / (1 + std::exp(-2 * u));  // (1 + tanh u)/2, without its cancellation
      return {x * half,
              half + x * c * (1 + 3 * 0.044715 * x * x) / (2 * std::cosh(u) * std::cosh(u))};
    }
    case ActivationFunction::tanh:
      break;
  }
  return {std::tanh(x), 1 / (std::cosh(x) * std::cosh(x))};
}

double plain_draw(Distribution distribution, kernels::DrawKey key, int64_t element) {
  const uint64_t counter = element / 64 * 16 + element % 16;
  const auto low = [](uint64_t x) { return uint32_t(x); };
  const auto words = threefry<uint32_t>(
      {low(counter), low(counter >> 32), 0, 0},
      {low(key.seed), low(key.seed >> 32), low(key.stream), low(key.stream >> 32)});
  const auto centred = [](uint32_t word) { return (word >> 8 | 1) * 0x1p-23 - 1; };
  const int64_t word = element % 64 / 16;
  if (distribution == Distribution::uniform) return centred(words[word]);
  const uint32_t radius = words[word & 2], turn = words[word | 1];
  const double angle = centred(turn) * std::numbers::pi / 4;
  const bool sine = ((turn & 2) != 0) != (word % 2 == 1);
  return ((turn & 1) != 0 ? -1 : 1) * std::sqrt(-2 * std::log(((radius >> 8) + 1) * 0x1p-24)) *
         (sine ? std::sin(angle) : std::cos(angle));
}

}  // namespace

TEMPLATE_TEST_CASE("activations and their slopes are right at each point", "", float, double) {
  using T = TestType;
  const auto kernels = each_isa<T>();
  std::vector<T> x{0, 1e-20, -1e-6, 90, -90, 800, -800, 1e30, -1e30};
  for (int i = -1000; i <= 1000; ++i) x.push_back(T(i) / 77);
  std::vector<T> out(x.size()), slope(x.size());
  for (const ActivationFunction curve :
       {ActivationFunction::gelu, ActivationFunction::relu, ActivationFunction::silu,
        ActivationFunction::tanh, ActivationFunction::gelu_tanh, ActivationFunction::sigmoid}) {
    CAPTURE(curve);
    kernels.activate(curve, std::ssize(x), x.data(), out.data(), slope.data());
    double worst = 0;
    bool finite = true;
    for (size_t i = 0; i < x.size(); ++i) {
      const auto [value, derivative] = plain_curve(curve, x[i]);
      // All but the sigmoid vanish at 0, and are judged relative to x.
      const double scale =
          curve == ActivationFunction::sigmoid ? 1 : std::abs(double(x[i])) + 1e-300;
      worst = std::max({worst, std::abs(out[i] - value) / scale, std::abs(slope[i] - derivative)});
      finite = finite && std::isfinite(out[i]) && std::isfinite(slope[i]);
    }
    CHECK(finite);
    CHECK(worst < 4 * std::numeric_limits<T>::epsilon());

    const std::vector<T> wild{T(kNan), T(kInfinity)};
    kernels.activate(curve, 2, wild.data(), out.data(), nullptr);
    CHECK(std::isnan(out[0]));
    CHECK(out[1] == (curve == ActivationFunction::tanh || curve == ActivationFunction::sigmoid
                         ? 1
                         : kInfinity));
  }
}

TEMPLATE_TEST_CASE("sums, products and reductions agree with Eigen", "", float, double) {
  using T = TestType;
  const auto kernels = each_isa<T>();
  for (const int64_t n : kLengths) {
    for (const double poison : {0.0, kNan, kInfinity}) {
      CAPTURE(n, poison);
      Matrix x = random_matrix(5, n);
      const Matrix y = random_matrix(5, n);
      x(4, n - 1) += poison;
      const auto xs = stored<T>(x), ys = stored<T>(y);
      std::vector<T> out(x.size()), sums(n);
      kernels.combine(x.size(), 2, xs.data(), -3, ys.data(), out.data());
      CHECK(epsilons(out, 2 * x - 3 * y) < 2);
      kernels.combine(x.size(), 3, xs.data(), 0, nullptr, out.data());
      CHECK(epsilons(out, 3 * x) < 1);
      kernels.multiply(x.size(), xs.data(), ys.data(), out.data());
      CHECK(epsilons(out, x.cwiseProduct(y)) < 1);
      kernels.column_sums(5, n, xs.data(), n, sums.data());
      CHECK(epsilons(sums, x.colwise().sum()) < 4);

      // In double, whatever T is.
      const auto agrees = [](double got, double want, double allowed = 64) {
        return epsilons<double>({got}, Matrix::Constant(1, 1, want)) < allowed;
      };
      const kernels::Moments moments = kernels.moments(x.size(), xs.data());
      CHECK(moments.count == double(x.size()));
      CHECK(agrees(moments.mean, x.mean()));
      CHECK(agrees(moments.centred_squares, (x.array() - x.mean()).square().sum()));
      CHECK(agrees(kernels.sum_squares(x.size(), xs.data()), x.squaredNorm()));
      const Matrix u = x.rowwise().normalized(), v = y.rowwise().normalized();
      std::vector<double> space(n);
      CHECK(agrees(kernels.cosine_sum(5, n, xs.data(), nullptr, space.data()),
                   (u * u.transpose()).sum() - 5));
      if (n > 1) {
        CHECK(agrees(kernels.angle_sum(5, n, xs.data(), ys.data()),
                     u.cwiseProduct(v).rowwise().sum().array().acos().sum()));
      }

      const Eigen::ArrayXd logits = x.row(4);
      const double loss = kernels.softmax_loss(n, &xs[4 * n], n / 2, sums.data());
      CHECK(epsilons<T>({T(loss)},
                        Matrix::Constant(1, 1, std::log(logits.exp().sum()) - logits[n / 2])) < 4);
      if (poison == 0) CHECK(epsilons(sums, (logits.exp() / logits.exp().sum()).matrix(), 0) < 8);
    }
  }
}

TEMPLATE_TEST_CASE("a gate and its gradients are those of an activation times x", "", float,
                   double) {
  using T = TestType;
  const auto kernels = each_isa<T>();
  for (const int64_t n : kLengths) {
    const Matrix gate = random_matrix(1, n), x = random_matrix(1, n), d = random_matrix(1, n);
    const auto gates = stored<T>(gate), xs = stored<T>(x);
    for (const ActivationFunction curve : {ActivationFunction::silu, ActivationFunction::gelu}) {
      const Matrix value = gate.unaryExpr([&](double z) { return plain_curve(curve, z).first; });
      const Matrix slope = gate.unaryExpr([&](double z) { return plain_curve(curve, z).second; });
      std::vector<T> out(n), again(n), d_gate = stored<T>(d), d_x(n);
      kernels.gate({curve, n, gates.data(), xs.data(), out.data()});
      kernels.gate({curve, n, gates.data(), xs.data(), again.data(), d_gate.data(), d_gate.data(),
                    d_x.data()});
      CHECK(epsilons(out, value.cwiseProduct(x)) < 8);
      CHECK(again == out);
      CHECK(epsilons(d_gate, d.cwiseProduct(x).cwiseProduct(slope)) < 8);
      CHECK(epsilons(d_x, d.cwiseProduct(value)) < 8);
    }
  }
}

TEMPLATE_TEST_CASE("a rotation turns the pairs of its own rows", "", float, double) {
  using T = TestType;
  const auto kernels = each_isa<T>();
  constexpr int64_t kRows = 7, kFirst = 2, kPositions = 3, kHeads = 2;
  for (const auto& [size, features] : {std::pair(2, 2), {7, 4}, {32, 32}, {64, 64}, {70, 38}}) {
    for (const bool halves : {false, true}) {
      CAPTURE(size, features, halves);
      const Matrix x = random_matrix(kRows, kHeads * size),
                   table = random_matrix(kPositions, features);
      Matrix want = x;
      for (int64_t row = kFirst; row < kRows; ++row) {
        for (int64_t pair = 0; pair < features / 2; ++pair) {
          const int64_t i = halves ? pair : 2 * pair, j = i + (halves ? features / 2 : 1);
          const double sine = -table(row % kPositions, i), cosine = table(row % kPositions, j);
          for (int64_t head = 0; head < kHeads * size; head += size) {
            want(row, head + i) = x(row, head + i) * cosine - x(row, head + j) * sine;
            want(row, head + j) = x(row, head + i) * sine + x(row, head + j) * cosine;
          }
        }
      }
      const auto angles = stored<T>(table);
      std::vector<T> xs = stored<T>(x), out(x.size());
      std::copy_n(xs.begin(), kFirst * x.cols(), out.begin());
      for (T* to : {out.data(), xs.data()}) {
        kernels.rotate({{size, features, halves},
                        kFirst,
                        kRows - kFirst,
                        x.cols(),
                        kPositions,
                        angles.data(),
                        -1,
                        xs.data(),
                        to});
      }
      CHECK(epsilons(out, want) < 2);
      CHECK(xs == out);
    }
  }
}

TEMPLATE_TEST_CASE("statistics by row and by column agree with Eigen", "", float, double) {
  using T = TestType;
  const auto kernels = each_isa<T>();
  constexpr int64_t kRows = 19;
  for (const int64_t n : kLengths) {
    CAPTURE(n);
    Matrix x = random_matrix(kRows, n);
    x.row(9).setZero();
    x(3, n - 1) = x(11, n / 2) = -9;
    const Matrix y = random_matrix(kRows, n), scales = random_matrix(1, n);
    auto xs = stored<T>(x);
    std::vector<double> means(n), centred(n), plain(n, 1);
    kernels.add_column_squares(kRows, n, xs.data(), means.data(), centred.data());
    kernels.add_column_squares(kRows, n, xs.data(), nullptr, plain.data());
    CHECK(epsilons(means, x.colwise().mean()) < 8);
    CHECK(epsilons(centred, (x.rowwise() - x.colwise().mean()).colwise().squaredNorm()) < 8);
    CHECK(epsilons(plain, (x.colwise().squaredNorm().array() + 1).matrix()) < 8);

    Matrix units = x * scales.row(0).asDiagonal();
    double angles = 0;
    for (int64_t row = 0; row < kRows; ++row) {
      units.row(row).normalize();
      if (row != 9) angles += std::acos(x.row(row).normalized().dot(y.row(row).normalized()));
    }
    CHECK(kernels.cosine_sum(kRows, n, xs.data(), scales.data(), means.data()) ==
          Approx((units * units.transpose()).sum() - (kRows - 1)).epsilon(0).margin(1e-12));
    CHECK(kernels.angle_sum(kRows, n, xs.data(), stored<T>(y).data()) ==
          Approx(angles).epsilon(1e-12));

    const kernels::Peak peak = kernels.peak(kRows, n, xs.data());
    CHECK((peak.size == 9 && peak.column == n / 2));
    xs.front() = T(kNan);
    CHECK(std::isnan(kernels.peak(kRows, n, xs.data()).size));
  }
}

TEST_CASE("statistics of float32 values keep their digits") {
  const auto kernels = each_isa<float>();
  CHECK(std::sqrt(kernels.sum_squares(128, std::vector<float>(128, 1e19F).data())) ==
        Approx(1.13137e20));
  CHECK(std::sqrt(kernels.sum_squares(128, std::vector<float>(128, 1e-30F).data())) * 1e29 ==
        Approx(1.13137));
  const std::vector<float> large{16777212, 16777213, 16777214, 16777215}, x{1, 0}, y{1, 0x1p-30F};
  CHECK(kernels.moments(4, large.data()).centred_squares == 5);
  CHECK(kernels.angle_sum(1, 2, x.data(), y.data()) == 0x1p-30);
}

TEMPLATE_TEST_CASE("an angle does not depend on the lengths", "", float, double) {
  using T = TestType;
  const auto kernels = each_isa<T>();
  const int most = std::is_same_v<T, float> ? 100 : 450;
  for (const int power : {-most, -27, 0, 27, most}) {
    CAPTURE(power);
    const T scale = std::ldexp(T(1), power);
    const std::vector<T> x{3, 4, 0}, y{4 * scale, 3 * scale, 0}, opposite{-3, -4, 0}, zero(3);
    CHECK(kernels.angle_sum(1, 3, x.data(), y.data()) == Approx(std::acos(0.96)).epsilon(1e-14));
    CHECK(kernels.angle_sum(1, 3, y.data(), y.data()) == 0);
    CHECK(kernels.angle_sum(1, 3, zero.data(), y.data()) == 0);
    CHECK(kernels.angle_sum(1, 3, x.data(), opposite.data()) == std::numbers::pi);
  }
}

TEMPLATE_TEST_CASE("Adam and SGD agree with their equations", "", float, double) {
  using T = TestType;
  const auto kernels = each_isa<T>();
  for (const int64_t n : kLengths) {
    for (const bool adam : {false, true}) {
      CAPTURE(n, adam);
      const Matrix w = random_matrix(1, n), g = random_matrix(1, n), m = random_matrix(1, n),
                   v = random_matrix(1, n).cwiseAbs();
      const Matrix new_m = 0.9 * m + 0.1 * 0.5 * g, new_v = 0.98 * v + 0.02 * 0.25 * g.cwiseAbs2();
      const Matrix step =
          adam ? Matrix(new_m.array() / (1.5 * new_v.array().sqrt() + 1e-3)) : Matrix(0.5 * g);
      const Matrix want = 0.99 * w - 0.1 * step;
      auto ws = stored<T>(w), gs = stored<T>(g), ms = stored<T>(m), vs = stored<T>(v);
      const kernels::Update<T> update{n,         ws.data(), gs.data(), adam ? ms.data() : nullptr,
                                      vs.data(), 0.5,       0.99,      0.1,
                                      0.9,       0.98,      1.5,       1e-3,
                                      true};
      const kernels::UpdateSummary summary =
          (adam ? kernels.adamw_update : kernels.sgd_update)(update);
      CHECK(summary.finite);
      CHECK(epsilons(ws, want) < 8);
      CHECK(epsilons(ms, adam ? new_m : m) < 4);
      CHECK(epsilons(vs, adam ? new_v : v) < 4);
      CHECK(summary.old_squares == Approx(w.squaredNorm()).epsilon(1e-12));
      CHECK(summary.change_squares == Approx((want - w).squaredNorm()).epsilon(1e-4));

      // Finite, but its square is not: Adam would silently stop moving this weight.
      gs.back() = 100 * std::sqrt(std::numeric_limits<T>::max());
      CHECK((adam ? kernels.adamw_update : kernels.sgd_update)(update).finite == !adam);
      gs.back() = T(kNan);
      CHECK_FALSE((adam ? kernels.adamw_update : kernels.sgd_update)(update).finite);
    }
  }
}

TEST_CASE("draws follow Threefry and Box-Muller, with the same bits everywhere") {
  const auto kernels = each_isa<double>();
  const kernels::DrawKey key{0x123456789ABCDEF, 0xFEDCBA987654321};
  for (const Distribution distribution : {Distribution::normal, Distribution::uniform}) {
    for (const int64_t first : {int64_t{0}, int64_t{37}, int64_t{1} << 40}) {
      std::vector<double> got(1000);
      std::vector<float> best(1000);
      kernels.draw(distribution, key, first, 1000, 0.5, got.data());
      kernels::kernels_for<float>("").draw(distribution, key, first, 1000, 0.5, best.data());
      CHECK(got == std::vector<double>(best.begin(), best.end()));
      Matrix want(1, 1000);
      for (int64_t i = 0; i < 1000; ++i) want(i) = 0.5 * plain_draw(distribution, key, first + i);
      CHECK(epsilons(best, want) < 4);
    }
  }
}

TEST_CASE("normal draws have the normal distribution") {
  std::vector<double> x(200000);
  kernels::kernels_for<double>("").draw(Distribution::normal, {1, 2}, 0, std::ssize(x), 1,
                                        x.data());
  std::sort(x.begin(), x.end());
  double distance = 0;  // Kolmogorov's; 1.63/√n is its 1% level
  for (size_t i = 0; i < x.size(); ++i) {
    distance = std::max(distance, std::abs(std::erfc(-x[i] / std::numbers::sqrt2) / 2 -
                                           double(i) / double(x.size())));
  }
  CHECK(distance < 1.63 / std::sqrt(double(x.size())));
}

}  // namespace depthscope::testing
