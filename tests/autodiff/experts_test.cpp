// The routed ops against their plain twin, which computes every expert and masks.
#include "autodiff/trial.hpp"

namespace depthscope::autodiff {
namespace {

constexpr int64_t kExperts = 5, kTopK = 2, kInputs = 6, kOutputs = 3;

// The values of an op's result, for these scores in every row.
std::vector<double> of_scores(const std::vector<double>& row, X (*record)(X)) {
  std::vector<double> weights = row, found;
  const std::array<int32_t, 1> first{0};
  Tape<double> tape({1, 1});
  const X out =
      record(embed(tape.parameter(weights.data(), 1, std::ssize(row)), first.data(), 1, nullptr));
  const Footprint used = tape.place(nullptr, nullptr);
  const Arena saved(used.saved + 1), scratch(used.scratch);
  tape.place(saved.data(), scratch.data());
  Team<double>(tape.shape(), "", 1).run(1, nullptr, [&](const Worker<double>& worker) {
    tape.forward(worker, true);
  });
  return {out->data, out->data + out->size()};
}

}  // namespace

TEST_CASE("routed experts compute what all experts and a mask do") {
  // Both take scores, tokens and then the experts' weights from the same places.
  const Case routed{"routed", [](Inputs& in) {
                      const Routing<double> routing =
                          route<double>(softmax(in.x(kExperts), kExperts), nullptr, {kTopK});
                      const X slots = dispatch(in.x(kInputs), routing);
                      return combine(
                          linear_by_expert<double>(
                              slots, in.parameter(kExperts * kInputs, kOutputs), nullptr, routing),
                          routing);
                    }};
  const Rows rows{2, 19};
  constexpr size_t kWeights = 38 * (kExperts + kInputs) + kExperts * kInputs * kOutputs;
  Trial sparse(routed, rows, kWeights);
  // An expert is chosen if fewer than top_k others have a larger logit.
  static std::vector<double> mask;
  mask.clear();
  for (int64_t i = 0; i < rows.count() * kExperts; ++i) {
    const auto logits = std::span(sparse.weights).subspan(i / kExperts * kExperts, kExperts);
    mask.push_back(
        std::ranges::count_if(logits, [&](double z) { return z > sparse.weights[i]; }) < kTopK ? 1
                                                                                               : 0);
  }
  const Case plain{"plain", [](Inputs& in) {
                     const X scores = softmax(in.x(kExperts), kExperts), x = in.x(kInputs);
                     X all = linear(x, in.parameter(kInputs, kOutputs));
                     for (int64_t expert = 1; expert < kExperts; ++expert)
                       all = side_by_side(all, linear(x, in.parameter(kInputs, kOutputs)));
                     return mix<double>(multiply(scores, x->tape->constant(mask.data(), kExperts)),
                                        {kOutputs, all});
                   }};
  CHECK_THAT(sparse.gradient_and_value(),
             Catch::Matchers::Approx(Trial(plain, rows, kWeights).gradient_and_value())
                 .epsilon(1e-11)
                 .margin(1e-12));
}

TEST_CASE("a router's weights and losses have their known values") {
  const auto near = [](const std::vector<double>& values) {
    return Catch::Matchers::Approx(values).margin(1e-6);
  };
  const std::vector<double> z{2, 1, 0, -1};
  CHECK_THAT(of_scores(z, [](X x) { return route<double>(softmax(x, 4), nullptr, {2}).weights; }),
             near({0.643914, 0.236883}));
  CHECK_THAT(of_scores(z,
                       [](X x) {
                         return route<double>(softmax(x, 4), nullptr, {2, true}).weights;
                       }),
             near({0.731059, 0.268941}));
  CHECK_THAT(of_scores(z, [](X x) { return squared_log_sum(x, nullptr); }), near({5.954526}));
  // The two chosen experts have half of the load each.
  CHECK_THAT(
      of_scores(z, [](X x) { return balance_loss(route<double>(softmax(x, 4), nullptr, {2})); }),
      near({4 * (0.643914 + 0.236883) / 2}));
}

}  // namespace depthscope::autodiff
