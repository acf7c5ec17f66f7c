// The kernels of routers, of the delta rule and of attention's sinks, against their plain twins.
#include <numeric>

#include "kernels/reference.hpp"

namespace depthscope::testing {
namespace {

// Rows of q, k, v, the rate and β, side by side.
Matrix plain_delta_rule(const Matrix& x, int64_t keys, int64_t values) {
  Matrix state = Matrix::Zero(keys, values), out(x.rows(), values);
  for (int64_t t = 0; t < x.rows(); ++t) {
    const Matrix q = x.block(t, 0, 1, keys), k = x.block(t, keys, 1, keys),
                 v = x.block(t, 2 * keys, 1, values);
    state *= std::exp(-x(t, x.cols() - 2));
    const Matrix error = v - k * state;
    state += x(t, x.cols() - 1) * k.transpose() * error;
    out.row(t) = q * state;
  }
  return out;
}

}  // namespace

TEMPLATE_TEST_CASE("top-k agrees with a stable sort, with ties and NaN", "", float, double) {
  const auto kernels = each_isa<TestType>();
  std::vector<TestType> workspace(kernels::kWorkspace);
  for (const int64_t width : {1, 5, 16, 37}) {
    constexpr int64_t kRows = 9;
    Matrix x = random_matrix(kRows, width).array().round();
    const Matrix bias = random_matrix(1, width).array().round();
    x.row(0).setConstant(kNan);
    x(1, 0) = kNan;
    x(2, 0) = -kInfinity;
    const int64_t k = (width + 1) / 2;
    std::vector<int32_t> got(kRows * k), want;
    kernels.top_k(
        {kRows, width, k, stored<TestType>(x).data(), stored<TestType>(bias).data(), got.data()},
        workspace.data());
    for (int64_t row = 0; row < kRows; ++row) {
      std::vector<int32_t> order(width);
      std::iota(order.begin(), order.end(), 0);
      std::ranges::stable_sort(order, std::greater(),
                               [&](int32_t i) { return std::fmax(x(row, i) + bias(0, i), -1e9); });
      want.insert(want.end(), order.begin(), order.begin() + k);
    }
    CHECK(got == want);
  }
}

TEMPLATE_TEST_CASE("the delta rule and its gradient agree with the recurrence", "", float, double) {
  const auto kernels = each_isa<TestType>();
  for (const auto [tokens, keys, values] :
       {std::array<int64_t, 3>{1, 2, 3}, {9, 3, 16}, {11, 5, 21}}) {
    CAPTURE(tokens);
    const int64_t width = 2 * keys + values + 2;
    Matrix x = random_matrix(tokens, width, 0.4);
    x.rightCols(2) = x.rightCols(2).cwiseAbs();
    const Matrix d_out = random_matrix(tokens, width);
    const std::vector<TestType> in = stored<TestType>(x), d = stored<TestType>(d_out);
    std::vector<TestType> scratch(kernels::delta_scratch(tokens, keys, values), TestType(kNan)),
        out(in.size()), gradient(in.size());
    const kernels::DeltaHead<TestType> head{
        tokens,    keys,      values,        width,          width,          width,
        in.data(), &in[keys], &in[2 * keys], &in[width - 2], &in[width - 1], scratch.data()};
    kernels.delta_rule(head, out.data());
    Matrix want = Matrix::Zero(tokens, width);
    want.leftCols(values) = plain_delta_rule(x, keys, values);
    CHECK(epsilons(out, want) < 16);

    kernels.delta_rule_gradient(head,
                                {d.data(), gradient.data(), &gradient[keys], &gradient[2 * keys],
                                 &gradient[width - 2], &gradient[width - 1]});
    const Matrix direction = random_matrix(tokens, width);
    const auto loss_at = [&, keys = keys, values = values](double step) {
      return plain_delta_rule(x + step * direction, keys, values)
          .cwiseProduct(d_out.leftCols(values))
          .sum();
    };
    CHECK(std::inner_product(gradient.begin(), gradient.end(), direction.data(), 0.0) ==
          Approx((loss_at(1e-6) - loss_at(-1e-6)) / 2e-6).epsilon(1e-4));
  }
}

TEMPLATE_TEST_CASE("a sink takes its share of each softmax, in both attention kernels", "", float,
                   double) {
  const auto kernels = each_isa<TestType>();
  constexpr int64_t kTokens = 70, kSize = 5, kRow = kernels::padded_row(kTokens);
  const Matrix q = random_matrix(kTokens, kSize), k = random_matrix(kTokens, kSize),
               v = random_matrix(kTokens, kSize);
  const auto queries = stored<TestType>(q), keys = stored<TestType>(k),
             values = stored<TestType>(v);
  for (const double sink : {-200.0, 1.5, 200.0}) {
    const Matrix weights =
        Matrix((q * k.transpose() / std::sqrt(kSize)).array().exp()).triangularView<Eigen::Lower>();
    const Matrix want =
        (weights * v).array().colwise() / (weights.rowwise().sum().array() + std::exp(sink));
    std::vector<TestType> workspace(kernels::kWorkspace), square(kTokens * kRow), rows(3 * kRow),
        out(q.size()), scratch(kernels::tile_scratch(kTokens, kSize));
    kernels::Head<TestType> head{kTokens,        kTokens,     kSize,         kSize,        true,
                                 queries.data(), keys.data(), values.data(), square.data()};
    head.sink = TestType(sink);
    head.sink_weights = rows.data();
    kernels.attend(head, out.data(), nullptr, workspace.data());
    CHECK(epsilons(out, want) < 16);
    std::ranges::fill(out, TestType(kNan));
    kernels.attend_in_tiles(head, {&rows[kRow], &rows[2 * kRow], scratch.data()}, out.data(),
                            nullptr, workspace.data());
    CHECK(epsilons(out, want) < 16);
  }
}

}  // namespace depthscope::testing
