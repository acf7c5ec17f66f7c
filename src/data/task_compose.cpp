// A chain is a start state and then permutations of the states, each of which is one of two. The
// target at each of those is the state that they have led to so far.
#include <cmath>

#include "data/task_kinds.hpp"

namespace depthscope::data {
namespace {

using Permutation = std::vector<int32_t>;

// The first is a cycle through all states. If the second commuted with it, counting would do.
std::array<Permutation, kComposedPermutations> permutations_of(int32_t states) {
  Permutation cycle(states), other;
  for (int32_t state = 0; state < states; ++state) cycle[state] = (state + 1) % states;
  Draws draws(Fixture::composition);
  const auto commutes_at = [&](int32_t state) {
    return other[cycle[state]] == cycle[other[state]];
  };
  do {
    other = draws.permutation(states);
  } while (std::ranges::all_of(cycle, commutes_at));
  return {cycle, other};
}

class Compose final : public Task {
 public:
  explicit Compose(const RunOptions& options)
      : batches_(options),
        states_(static_cast<int32_t>(options.data.states)),
        hops_(options.data.hops),
        permutations_(permutations_of(states_)) {}

  // A state's token is its number, and those of the permutations come after them.
  void fill(Split split, int64_t index, Batch& batch) const override {
    batches_.resize(batch);
    for (int64_t sequence = 0; sequence < batches_.sequences; ++sequence) {
      Draws draws(batches_.seed, split, index, sequence);
      int32_t state = 0;
      for (int64_t t = 0, at = sequence * batches_.seq; t < batches_.seq; ++t, ++at) {
        if (t % (hops_ + 1) == 0) {
          batch.input[at] = state = static_cast<int32_t>(draws.below(states_));
          batch.target[at] = -1;
        } else {
          const auto chosen = static_cast<int32_t>(draws.below(kComposedPermutations));
          batch.input[at] = states_ + chosen;
          batch.target[at] = state = permutations_[chosen][state];
        }
      }
    }
    if (batches_.arch == Arch::encoder_decoder) batch.source = batch.input;
  }

  // The start is uniform, and so is every later state to a model that sees one permutation.
  LossLevels levels() const override { return {std::log(states_), std::log(states_), 0}; }

 private:
  TokenBatches batches_;
  int32_t states_;
  int64_t hops_;
  std::array<Permutation, kComposedPermutations> permutations_;
};

}  // namespace

std::unique_ptr<Task> make_compose(const RunOptions& options) {
  return std::make_unique<Compose>(options);
}

}  // namespace depthscope::data
