// A text's loss levels, from how often its tokens occur.
#pragma once

#include <cmath>
#include <map>
#include <mutex>
#include <numeric>
#include <span>

#include "data/task.hpp"

namespace depthscope::data {

class Bigrams {
 public:
  // Counts `tokens` different tokens after each of `contexts` others.
  Bigrams(int64_t contexts, int64_t tokens) : tokens_(tokens), counts_(contexts * tokens) {}

  void add(int32_t before, int32_t token) { ++counts_[before * tokens_ + token]; }

  LossLevels levels() const {
    std::vector<int64_t> alone(tokens_);
    for (size_t i = 0; i < counts_.size(); ++i) alone[i % tokens_] += counts_[i];
    double given_one = 0;
    for (size_t context = 0; context < counts_.size(); context += tokens_) {
      given_one += nats(std::span(counts_).subspan(context, tokens_));
    }
    const double total = std::accumulate(alone.begin(), alone.end(), 0.0);
    return {nats(alone) / total, given_one / total, std::nan("")};
  }

 private:
  // The loss, summed over what was counted, of predicting by the counts.
  static double nats(std::span<const int64_t> counts) {
    const double total = std::accumulate(counts.begin(), counts.end(), 0.0);
    double sum = 0;
    for (const double count : counts) sum += count > 0 ? count * std::log(total / count) : 0;
    return sum;
  }

  int64_t tokens_;
  std::vector<int64_t> counts_;  // [before, token]
};

// scan(), once in a process for each key.
template <class Scan>
auto cached(const std::string& key, const Scan& scan) {
  static std::mutex mutex;
  static std::map<std::string, decltype(scan())> results;
  const std::lock_guard held(mutex);
  const auto found = results.find(key);
  return found != results.end() ? found->second : results[key] = scan();
}

}  // namespace depthscope::data
