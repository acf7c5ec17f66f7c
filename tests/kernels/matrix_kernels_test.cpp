// Products, norms and attention against Eigen.
#include "kernels/reference.hpp"

namespace depthscope::testing {
namespace {

using kernels::NormKind;

Matrix plain_product(const Matrix& a, const Matrix& b) { return a * b; }

struct Shape {
  int64_t m, n, k;
};

}  // namespace

TEMPLATE_TEST_CASE("products agree with Eigen in every layout", "", float, double) {
  using T = TestType;
  const auto kernels = each_isa<T>();
  std::vector<T> workspace(kernels::kWorkspace);
  std::vector<Shape> shapes{{1, 1, 1},   {19, 21, 7},  {32, 64, 64},  {13, 48, 5},    {151, 9, 20},
                            {7, 530, 3}, {9, 17, 530}, {50, 200, 33}, {100, 300, 210}};
  for (int64_t m = 1; m <= 14; ++m) shapes.push_back({m, 5 * m + 3, 3});
  for (const Shape& shape : shapes) {
    const int64_t m = shape.m, n = shape.n, k = shape.k;
    const Matrix a = random_matrix(m, k), b = random_matrix(k, n), start = random_matrix(m, n);
    const Matrix want = plain_product(a, b);
    const auto bias = stored<T>(start.row(0));
    for (int layout = 0; layout < 4; ++layout) {
      CAPTURE(m, n, k, layout);
      const bool flip_a = (layout & 1) != 0, flip_b = (layout & 2) != 0;
      const auto x = stored<T>(flip_a ? Matrix(a.transpose()) : a),
                 y = stored<T>(flip_b ? Matrix(b.transpose()) : b);
      auto c = stored<T>(start);
      kernels::Product<T> p{
          m,        n, k, {x.data(), flip_a ? m : k, flip_a}, {y.data(), flip_b ? k : n, flip_b},
          c.data(), n};
      const double allowed = 2 + std::sqrt(double(k));
      p.accumulate = true;
      kernels.product(p, workspace.data());
      CHECK(epsilons(c, want + start) < allowed);
      p.accumulate = false;
      kernels.product(p, workspace.data());
      CHECK(epsilons(c, want) < allowed);
      p.bias = bias.data();
      kernels.product(p, workspace.data());
      CHECK(epsilons(c, want.rowwise() + start.row(0)) < allowed);
    }
  }
}

TEMPLATE_TEST_CASE("a product's bits do not depend on how it is split", "", float, double) {
  using T = TestType;
  const auto kernels = each_isa<T>();
  std::vector<T> workspace(kernels::kWorkspace), whole(23 * 70), parts(23 * 70);
  Matrix a = random_matrix(23, 300), b = random_matrix(300, 70);
  const auto x = stored<T>(a), y = stored<T>(b);
  kernels.product({23, 70, 300, {x.data(), 300}, {y.data(), 70}, whole.data(), 70},
                  workspace.data());
  for (const auto& [row, rows] : {std::pair(0, 5), std::pair(5, 18)}) {
    for (const auto& [col, cols] : {std::pair(0, 37), std::pair(37, 33)}) {
      kernels.product(
          {rows, cols, 300, {&x[row * 300], 300}, {&y[col], 70}, &parts[row * 70 + col], 70},
          workspace.data());
    }
  }
  CHECK(whole == parts);

  a(3, 299) = kNan;
  b(0, 69) = kInfinity;
  kernels.product(
      {23, 70, 300, {stored<T>(a).data(), 300}, {stored<T>(b).data(), 70}, whole.data(), 70},
      workspace.data());
  CHECK(epsilons(whole, plain_product(a, b)) < 20);
}

TEST_CASE("a lookahead hands out its rows in pieces, and then those of the one after it") {
  const std::array<char, 1000> memory{};
  kernels::Lookahead later, first(&later);
  first.add_rows(memory.data(), 2, 100, 300);
  later.add(memory.data(), 50, 900);
  for (const auto& [offset, bytes] :
       {std::pair(0, 64), {64, 36}, {300, 64}, {364, 36}, {900, 50}}) {
    const kernels::Lookahead::Piece piece = first.take(64);
    CHECK(piece.address == reinterpret_cast<uintptr_t>(&memory[offset]));
    CHECK(piece.bytes == bytes);
  }
  CHECK(first.take(64).bytes == 0);
}

TEMPLATE_TEST_CASE("norms and their gradients agree with Eigen", "", float, double) {
  using T = TestType;
  const auto kernels = each_isa<T>();
  const int64_t rows = 83;  // more than one group
  const double eps = 0x1p-16, a = 1.5, b = -0.5;
  for (const NormKind kind : {NormKind::layer, NormKind::rms, NormKind::length}) {
    for (const int64_t width : {3, 21, 32, 64, 67}) {
      for (const double poison : {0.0, kNan, kInfinity}) {
        CAPTURE(kind, width, poison);
        Matrix x = random_matrix(rows, width);
        x(17, width - 1) += poison;
        const Matrix y = random_matrix(rows, width), gain = random_matrix(1, width),
                     bias = random_matrix(1, width), d_out = random_matrix(rows, width);
        const Matrix z = a * x + b * y;
        Matrix unit(rows, width), out(rows, width), dz(rows, width), length(rows, 1);
        for (int64_t r = 0; r < rows; ++r) {
          const Eigen::ArrayXd g = d_out.row(r).cwiseProduct(gain), row = z.row(r);
          const double centred = kind == NormKind::layer ? 1 : 0,
                       n = kind == NormKind::length ? 1 : double(width);
          const Eigen::ArrayXd c = row - centred * row.mean();
          const double inverse =
              1 / std::sqrt(c.square().sum() / n + (kind == NormKind::length ? 0 : eps));
          const Eigen::ArrayXd u = c * inverse;
          unit.row(r) = u;
          out.row(r) = unit.row(r).cwiseProduct(gain) + bias;
          dz.row(r) = inverse * (g - centred * g.mean() - u * (g * u).sum() / n);
          length(r) = z.row(r).norm();
        }
        const auto xs = stored<T>(x), ys = stored<T>(y), gains = stored<T>(gain),
                   biases = stored<T>(bias), ds = stored<T>(d_out);
        std::vector<T> outs(x.size()), units(x.size()), dx(x.size()), dy(x.size()), inverses(rows),
            lengths(rows), d_gain(width), d_bias(width);
        kernels.normalize({kind, rows, width, T(eps), T(a), T(b), xs.data(), ys.data(),
                           gains.data(), biases.data(), outs.data(), units.data(), inverses.data(),
                           lengths.data()});
        kernels.normalize_gradient({kind, rows, width, T(eps), T(a), T(b), ds.data(), gains.data(),
                                    units.data(), inverses.data(), lengths.data(), dx.data(),
                                    dy.data(), d_gain.data(), d_bias.data()});
        CHECK(epsilons(outs, out) < 16);
        CHECK(epsilons(lengths, length) < 4);
        CHECK(epsilons(dx, a * dz) < 32);
        CHECK(epsilons(dy, b * dz) < 32);
        CHECK(epsilons(d_gain, d_out.cwiseProduct(unit).colwise().sum()) < 16);
        CHECK(epsilons(d_bias, d_out.colwise().sum()) < 8);
        kernels.normalize_gradient({kind, rows, width, T(eps), T(a), T(b), ds.data(), gains.data(),
                                    units.data(), inverses.data(), lengths.data(), dx.data(),
                                    dy.data(), nullptr, nullptr, true, false});
        CHECK(epsilons(dx, 2 * a * dz) < 32);
        CHECK(epsilons(dy, b * dz) < 32);
      }
    }
  }
}

TEST_CASE("layer norm gives the worked values") {
  const auto kernels = each_isa<float>();
  const auto layer_norm = [&](std::vector<float> x, float alpha = 1, const float* g = nullptr) {
    float inverse = 0, length = 0;
    kernels.normalize({NormKind::layer, 1, std::ssize(x), 1e-5F, alpha, 1, x.data(), g, nullptr,
                       nullptr, x.data(), nullptr, &inverse, &length});
    return x;
  };
  const auto near = [](const std::vector<float>& want) {
    return Catch::Matchers::Approx(want).margin(1e-6).epsilon(0);
  };
  const std::vector<float> g{1, 0, 0, 0};
  CHECK_THAT(layer_norm({1, 2, 3, 4}, 2, g.data()),
             near({-1.171699, -0.650944, 0.390566, 1.432076}));
  CHECK_THAT(layer_norm({40000, 40001, 40002, 40003}),
             near({-1.341635, -0.447212, 0.447212, 1.341635}));
  CHECK(layer_norm(std::vector<float>(21, 0.1F)) == std::vector<float>(21, 0));
  CHECK_THAT(layer_norm({-1e25, 1e25}), near({-1, 1}));  // the squares overflow float32
}

TEMPLATE_TEST_CASE("attention and its gradient agree with Eigen", "", float, double) {
  using T = TestType;
  const auto kernels = each_isa<T>();
  std::vector<T> workspace(kernels::kWorkspace);
  for (const Shape& shape :
       {Shape{1, 1, 4}, Shape{19, 19, 7}, Shape{32, 32, 32}, Shape{37, 18, 20}, Shape{16, 16, 16},
        Shape{41, 41, 272}, Shape{135, 135, 3}, Shape{135, 70, 3}}) {
    for (const bool causal : {false, true}) {
      const int64_t n = shape.m, keys = shape.n, size = shape.k;
      CAPTURE(n, keys, size, causal);
      const Matrix q = random_matrix(n, size), k = random_matrix(n, size),
                   v = random_matrix(n, size), d_out = random_matrix(n, size);
      const double scale = 1 / std::sqrt(double(size));
      const Matrix logits = scale * plain_product(q, k.transpose());
      Matrix p = Matrix::Zero(n, n);
      double entropy = 0, top = -kInfinity;
      for (int64_t i = 0; i < n; ++i) {
        const int64_t seen = causal ? std::min(i + 1, keys) : keys;
        Eigen::ArrayXd weights = logits.row(i).head(seen);
        top = std::max(top, weights.maxCoeff());
        weights = weights.exp() / weights.exp().sum();
        entropy -= (weights * weights.log()).sum();
        p.row(i).head(seen) = weights;
      }
      const Matrix dp = plain_product(d_out, v.transpose());
      const Eigen::VectorXd mean = p.cwiseProduct(dp).rowwise().sum();
      const Matrix d_logits = scale * p.cwiseProduct(dp.colwise() - mean);

      auto qs = stored<T>(q);
      const auto ks = stored<T>(k), vs = stored<T>(v), ds = stored<T>(d_out);
      std::vector<T> out(q.size()), dq(q.size(), 1),
          dk = dq, dv = dq, saved(n * kernels::padded_row(n), T(kNan)), spare = saved;
      const kernels::Head<T> head{n,         keys,      size,      size,        causal,
                                  qs.data(), ks.data(), vs.data(), saved.data()};
      kernels::HeadSummary summary{n, 0, 0};
      kernels.attend(head, out.data(), &summary, workspace.data());
      kernels.attend_gradient(head, {ds.data(), dq.data(), dk.data(), dv.data(), spare.data()},
                              workspace.data());
      CHECK(epsilons(out, plain_product(p, v)) < 16);
      CHECK(epsilons(dq, plain_product(d_logits, k)) < 32);
      CHECK(epsilons(dk, plain_product(d_logits.transpose(), q)) < 32);
      CHECK(epsilons(dv, plain_product(p.transpose(), d_out)) < 16);
      CHECK(epsilons<T>({T(summary.entropy_sum), T(summary.max_logit)},
                        Eigen::RowVector2d(entropy, top)) < 8);
      CHECK(summary.first_key_sum == Approx(p.col(0).tail(n - 1).sum()).epsilon(1e-5));

      for (const double poison : {kNan, kInfinity}) {
        qs.back() = T(poison);
        kernels.attend(head, out.data(), &summary, workspace.data());
        CHECK(std::isnan(out.back()));
        CHECK(std::isnan(summary.entropy_sum));
        CHECK(std::isfinite(out.front()) == (n > 1));
      }
    }
  }
}

TEMPLATE_TEST_CASE("attention with a window and a soft cap agrees with Eigen", "", float, double) {
  using T = TestType;
  const auto kernels = each_isa<T>();
  std::vector<T> workspace(kernels::kWorkspace);
  constexpr int64_t kTokens = 70, kSize = 5;
  constexpr double kScale = 0.7, kCap = 1.5;
  const Matrix q = random_matrix(kTokens, kSize), k = random_matrix(kTokens, kSize),
               v = random_matrix(kTokens, kSize), d_out = random_matrix(kTokens, kSize);
  const Matrix capped = (kScale / kCap * plain_product(q, k.transpose())).array().tanh();
  for (const int64_t window : {2, 7, 16, 17, 80}) {
    CAPTURE(window);
    Matrix p = Matrix::Zero(kTokens, kTokens);
    for (int64_t i = 0; i < kTokens; ++i) {
      for (int64_t j = std::max<int64_t>(i - window + 1, 0); j <= i; ++j) {
        p(i, j) = std::exp(kCap * capped(i, j));
      }
      p.row(i) /= p.row(i).sum();
    }
    const Matrix dp = plain_product(d_out, v.transpose());
    const Eigen::VectorXd mean = p.cwiseProduct(dp).rowwise().sum();
    const Matrix d_logits =
        kScale * p.array() * (dp.colwise() - mean).array() * (1 - capped.array().square());

    const auto qs = stored<T>(q), ks = stored<T>(k), vs = stored<T>(v), ds = stored<T>(d_out);
    std::vector<T> out(q.size()), dq = out, dk = out, dv = out;
    std::vector<T> saved(kTokens * kernels::padded_row(kTokens), T(kNan)), spare = saved,
                                                                           cap = saved;
    const kernels::Head<T> head{kTokens,   kTokens,      kSize,  kSize,  true, qs.data(), ks.data(),
                                vs.data(), saved.data(), kScale, window, kCap, cap.data()};
    kernels.attend(head, out.data(), nullptr, workspace.data());
    kernels.attend_gradient(head, {ds.data(), dq.data(), dk.data(), dv.data(), spare.data()},
                            workspace.data());
    CHECK(epsilons(out, plain_product(p, v)) < 16);
    CHECK(epsilons(dq, plain_product(d_logits, k)) < 32);
    CHECK(epsilons(dk, plain_product(d_logits.transpose(), q)) < 32);
    CHECK(epsilons(dv, plain_product(p.transpose(), d_out)) < 16);
  }
}

TEMPLATE_TEST_CASE("a transpose agrees with Eigen, and writes nothing else", "", float, double) {
  using T = TestType;
  const auto kernels = each_isa<T>();
  for (const auto& [rows, cols] : {std::pair(1, 5), {16, 32}, {35, 19}}) {
    const Matrix x = random_matrix(rows, cols);
    Matrix want = Matrix::Ones(cols, rows + 3);
    std::vector<T> out = stored<T>(want);
    want.leftCols(rows) = x.transpose();
    kernels.transpose(rows, cols, stored<T>(x).data(), out.data(), rows + 3);
    CHECK(out == stored<T>(want));
  }
}

}  // namespace depthscope::testing
