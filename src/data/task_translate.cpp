// The target is the source reversed, through a fixed permutation.
#include <cmath>
#include <limits>

#include "data/task_kinds.hpp"

namespace depthscope::data {
namespace {

class Translate final : public Task {
 public:
  explicit Translate(const RunOptions& options)
      : batches_(options),
        tokens_(options.data.vocab - (has_decoder() ? 1 : 0)),
        dictionary_(Draws(Fixture::dictionary).permutation(tokens_)) {}

  void fill(Split split, int64_t index, Batch& batch) const override {
    batches_.resize(batch);
    const int64_t seq = batches_.seq;
    for (int64_t sequence = 0; sequence < batches_.sequences; ++sequence) {
      Draws draws(batches_.seed, split, index, sequence);
      int32_t* source = &(has_decoder() ? batch.source : batch.input)[sequence * seq];
      int32_t* target = &batch.target[sequence * seq];
      for (int64_t t = 0; t < seq; ++t) {
        source[t] = static_cast<int32_t>(draws.below(tokens_));
        target[seq - 1 - t] = dictionary_[source[t]];
      }
      if (has_decoder()) {
        int32_t* input = &batch.input[sequence * seq];
        input[0] = static_cast<int32_t>(tokens_);
        std::copy_n(target, seq - 1, input + 1);
      }
    }
  }

  LossLevels levels() const override {
    const double baseline = std::log(static_cast<double>(tokens_));
    // In the middle of an odd sequence, an encoder's own token gives the answer away.
    const bool token_helps = !has_decoder() && batches_.seq % 2 == 1;
    return {baseline, token_helps ? std::numeric_limits<double>::quiet_NaN() : baseline, 0};
  }

 private:
  bool has_decoder() const { return batches_.arch == Arch::encoder_decoder; }

  TokenBatches batches_;
  int64_t tokens_;  // the decoder's start token comes after them
  std::vector<int32_t> dictionary_;
};

}  // namespace

std::unique_ptr<Task> make_translate(const RunOptions& options) {
  return std::make_unique<Translate>(options);
}

}  // namespace depthscope::data
