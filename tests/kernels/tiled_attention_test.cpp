// Attention in tiles against the kernel that holds all probabilities, which is tested against
// Eigen.
#include "kernels/reference.hpp"

namespace depthscope::testing {
namespace {

template <class T>
struct Attended {
  std::vector<T> out, d_q, d_k, d_v;
  kernels::HeadSummary summary;
};

template <class T>
Matrix as_row(const std::vector<T>& values) {
  return Eigen::Map<const Eigen::RowVectorX<T>>(values.data(), values.size())
      .template cast<double>();
}

// The second of two heads. The first must be left alone.
template <class T>
struct SecondHead {
  SecondHead(const kernels::Kernels<T>& table, int64_t tokens, int64_t size)
      : kernels(table),
        q(stored<T>(random_matrix(tokens, 2 * size, 2))),
        k(stored<T>(random_matrix(tokens, 2 * size))),
        v(stored<T>(random_matrix(tokens, 2 * size))),
        d_out(stored<T>(random_matrix(tokens, 2 * size))),
        head{tokens, tokens, size, 2 * size, true, &q[size], &k[size], &v[size], nullptr} {}

  Attended<T> attend(bool in_tiles) const {
    const int64_t at = head.size, row = kernels::padded_row(head.queries);
    const std::vector<T> ones(q.size(), 1);
    Attended<T> got{ones, ones, ones, ones, {head.keys, 0, 0}};
    std::vector<T> workspace(kernels::kWorkspace), square(head.queries * row), cap = square,
                                                                               d_logits = square;
    const kernels::HeadGradient<T> gradient{&d_out[at], &got.d_q[at], &got.d_k[at], &got.d_v[at],
                                            d_logits.data()};
    if (in_tiles) {
      std::vector<T> largest(row), inverse_sums(row);
      std::vector<T> scratch(kernels::tile_scratch(head.queries, head.size), T(kNan));
      const kernels::HeadTiles<T> tiles{largest.data(), inverse_sums.data(), scratch.data()};
      kernels.attend_in_tiles(head, tiles, &got.out[at], &got.summary, workspace.data());
      std::ranges::fill(scratch, T(kNan));
      kernels.attend_in_tiles_gradient(head, tiles, &got.out[at], gradient, workspace.data());
      return got;
    }
    kernels::Head<T> whole = head;
    whole.probabilities = square.data();
    whole.cap_derivatives = cap.data();
    kernels.attend(whole, &got.out[at], &got.summary, workspace.data());
    kernels.attend_gradient(whole, gradient, workspace.data());
    return got;
  }

  // The largest difference between the two kernels, in units of T's epsilon.
  double difference() const {
    const Attended<T> got = attend(true), want = attend(false);
    const auto summary = [](const kernels::HeadSummary& s) {
      return std::vector{T(s.entropy_sum / double(s.queries)), T(s.max_logit), T(s.first_key_sum)};
    };
    return std::max({epsilons(got.out, as_row(want.out)), epsilons(got.d_q, as_row(want.d_q)),
                     epsilons(got.d_k, as_row(want.d_k)), epsilons(got.d_v, as_row(want.d_v)),
                     epsilons(summary(got.summary), as_row(summary(want.summary)))});
  }

  kernels::Kernels<T> kernels;
  std::vector<T> q, k, v, d_out;
  kernels::Head<T> head;
};

}  // namespace

TEMPLATE_TEST_CASE("attention in tiles agrees with its twin under every mask", "", float, double) {
  const auto kernels = each_isa<TestType>();
  for (const auto& [tokens, size] : {std::pair(1, 4), {65, 32}, {150, 7}, {70, 130}}) {
    CAPTURE(tokens, size);
    SecondHead<TestType> trial(kernels, tokens, size);
    for (const bool causal : {false, true}) {
      for (const int keys : {tokens / 2 + 1, tokens}) {
        CAPTURE(causal, keys);
        trial.head.causal = causal;
        trial.head.keys = keys;
        CHECK(trial.difference() < 32);
      }
    }
    trial.head.scale = 0.3;
    trial.head.softcap = 1.5;
    for (const int64_t window : {1, 2, 64, 65, 200}) {
      CAPTURE(window);
      trial.head.window = window;
      CHECK(trial.difference() < 32);
    }
  }
}

TEMPLATE_TEST_CASE("a query that is not finite reaches its own output in tiles, and no other", "",
                   float, double) {
  SecondHead<TestType> trial(each_isa<TestType>(), 100, 5);
  for (const double poison : {kNan, kInfinity}) {
    trial.q.back() = TestType(poison);
    const Attended<TestType> got = trial.attend(true);
    CHECK(std::ranges::count_if(got.out, [](TestType x) { return std::isnan(x); }) == 5);
    CHECK(std::isnan(got.summary.entropy_sum));
    CHECK(std::isnan(got.d_q.back()));
  }
}

TEST_CASE("16-bit attention makes errors of the same size in tiles") {
  SecondHead<float> trial(each_isa<float>(), 150, 16);
  const auto format = GENERATE(kernels::NumberFormat::bfloat16, kernels::NumberFormat::float16);
  for (std::vector<float>* x : {&trial.q, &trial.k, &trial.v, &trial.d_out}) {
    trial.kernels.round_in_place(format, std::ssize(*x), x->data());
  }
  const Attended<float> exact = trial.attend(false);
  trial.head.format = format;
  const Attended<float> tiled = trial.attend(true), whole = trial.attend(false);
  using A = Attended<float>;
  for (const auto result : {&A::out, &A::d_q, &A::d_k, &A::d_v}) {
    const auto error = [&](const A& got) {
      return (as_row(got.*result) - as_row(exact.*result)).norm();
    };
    CHECK(error(tiled) > error(whole) / 3);
    CHECK(error(tiled) < error(whole) * 1.5);
  }
}

}  // namespace depthscope::testing
