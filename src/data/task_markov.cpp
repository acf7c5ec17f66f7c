// Each token is A(the one before) or B(the one two back), with probability 0.45 each, or uniform.
#include <cmath>
#include <limits>
#include <map>
#include <optional>

#include "data/task_kinds.hpp"

namespace depthscope::data {
namespace {

using Permutation = std::vector<int32_t>;

constexpr double kRule = 0.45;
constexpr double kNoise = 1 - 2 * kRule;
// After this many tokens, neighbours have their stationary law but for 0.45^32 = 8e-12.
constexpr int kWarmUp = 32;

double entropy_term(double p) { return -p * std::log(p); }

class Markov final : public Task {
 public:
  explicit Markov(const RunOptions& options)
      : batches_(options),
        tokens_(options.data.vocab - (batches_.arch == Arch::encoder ? 1 : 0)),
        one_back_(Draws(Fixture::one_back).permutation(tokens_)),
        two_back_(Draws(Fixture::two_back).permutation(tokens_)) {}

  void fill(Split split, int64_t index, Batch& batch) const override {
    batches_.resize(batch);
    for (int64_t sequence = 0; sequence < batches_.sequences; ++sequence) {
      Draws draws(batches_.seed, split, index, sequence);
      auto before = static_cast<int32_t>(draws.below(tokens_));
      auto last = static_cast<int32_t>(draws.below(tokens_));
      const auto next = [&] {
        const double u = draws.uniform();
        const int32_t token = u < kRule       ? one_back_[last]
                              : u < 2 * kRule ? two_back_[before]
                                              : static_cast<int32_t>(draws.below(tokens_));
        before = last;
        return last = token;
      };
      for (int i = 0; i < kWarmUp; ++i) next();
      batches_.lay_out(sequence, next, static_cast<int32_t>(tokens_), draws, batch);
    }
  }

  // They take about half a second for each 100,000 tokens.
  LossLevels levels() const override {
    if (!levels_) levels_ = compute_levels();
    return *levels_;
  }

 private:
  LossLevels compute_levels() const {
    const auto count = static_cast<double>(tokens_);
    const double baseline = std::log(count);
    if (batches_.arch == Arch::encoder) {  // the one token that it sees is the mask
      return {baseline, baseline, std::numeric_limits<double>::quiet_NaN()};
    }

    // The last token tells something of the one before it, and so of B's choice too. Unrolled,
    // P(c | b) = uniform part + sum over k of 0.45^(k+1) [c = S_k(b)].
    const std::vector<Permutation> successors = successor_maps();
    const double uniform = kNoise / (1 - kRule) / count;
    double one_token = 0;
    double rules_agree = 0;  // the probability that A(c) = B(b) for neighbours b, c
    for (int64_t b = 0; b < tokens_; ++b) {
      std::map<int32_t, double> above_uniform;
      double weight = 1;
      for (const Permutation& successor : successors)
        above_uniform[successor[b]] += weight *= kRule;
      one_token += (count - static_cast<double>(above_uniform.size())) * entropy_term(uniform);
      rules_agree += uniform;
      for (const auto& [c, extra] : above_uniform) {
        one_token += entropy_term(uniform + extra);
        if (one_back_[c] == two_back_[b]) rules_agree += extra;
      }
    }
    rules_agree /= count;

    const double noise = kNoise / count;
    const double apart = 2 * entropy_term(kRule + noise) + (count - 2) * entropy_term(noise);
    const double agreed = entropy_term(2 * kRule + noise) + (count - 1) * entropy_term(noise);
    return {baseline, one_token / count, (1 - rules_agree) * apart + rules_agree * agreed};
  }

  // S_0 = A, and S_(k+1) = B after the inverse of S_k.
  std::vector<Permutation> successor_maps() const {
    std::vector<Permutation> maps(kWarmUp, one_back_);
    for (int k = 0; k + 1 < kWarmUp; ++k) {
      for (int64_t a = 0; a < tokens_; ++a) maps[k + 1][maps[k][a]] = two_back_[a];
    }
    return maps;
  }

  TokenBatches batches_;
  int64_t tokens_;  // the mask, if there is one, comes after them
  Permutation one_back_, two_back_;
  mutable std::optional<LossLevels> levels_;
};

}  // namespace

std::unique_ptr<Task> make_markov(const RunOptions& options) {
  return std::make_unique<Markov>(options);
}

int64_t markov_bytes(int64_t vocab) { return vocab * 4 * (2 + kWarmUp); }

}  // namespace depthscope::data
