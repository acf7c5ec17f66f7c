// The tasks, and what those over a stream of tokens share.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <memory>

#include "data/task.hpp"
#include "data/task_draws.hpp"

namespace depthscope::data {

inline constexpr int64_t kImagesPerHeldOut = 10;

std::unique_ptr<Task> make_markov(const RunOptions& options);
std::unique_ptr<Task> make_zipf(const RunOptions& options);
std::unique_ptr<Task> make_translate(const RunOptions& options);
std::unique_ptr<Task> make_text(const RunOptions& options);
std::unique_ptr<Task> make_tokens(const RunOptions& options);
std::unique_ptr<Task> make_regression(const RunOptions& options);
std::unique_ptr<Task> make_compose(const RunOptions& options);
std::unique_ptr<Task> make_images(const RunOptions& options);

int64_t markov_bytes(int64_t vocab);
int64_t zipf_bytes(int64_t vocab);
int64_t tokens_bytes(const DataOptions& data);
int64_t regression_bytes(int64_t width);
std::vector<std::string> check_text(const RunOptions& options);
std::vector<std::string> check_tokens(const RunOptions& options);

// What is kept of the options by a task over tokens.
struct TokenBatches {
  explicit TokenBatches(const RunOptions& options)
      : arch(options.model.arch),
        sequences(options.data.batch),
        seq(options.data.seq),
        seed(options.seed) {}

  void resize(Batch& batch) const {
    batch.input.resize(sequences * seq);
    batch.target.resize(sequences * seq);
    if (arch == Arch::encoder_decoder) batch.source.resize(sequences * seq);
  }

  // The tokens that lay_out takes from a stream.
  int64_t window() const {
    if (arch == Arch::encoder) return seq;
    return arch == Arch::decoder ? seq + 1 : 2 * seq;
  }

  // One sequence from the stream `next()`. A decoder predicts each next token; in an
  // encoder-decoder it continues what the encoder has read. An encoder predicts the 15% that `mask`
  // replaces, which are never among the `before` first and the `after` last.
  template <class Next>
  void lay_out(int64_t sequence, Next next, int32_t mask, Draws& draws, Batch& batch) const {
    int32_t* input = &batch.input[sequence * seq];
    int32_t* target = &batch.target[sequence * seq];
    if (arch == Arch::encoder) {
      const int64_t end = seq - after;
      int64_t to_mask = std::max<int64_t>(1, (15 * (end - before) + 50) / 100);
      for (int64_t t = 0; t < seq; ++t) {
        const int32_t token = next();
        const bool masked = t >= before && t < end && draws.below(end - t) < to_mask;
        to_mask -= masked ? 1 : 0;
        input[t] = masked ? mask : token;
        target[t] = masked ? token : -1;
      }
      return;
    }
    if (arch == Arch::encoder_decoder) {
      std::generate_n(&batch.source[sequence * seq], seq, std::ref(next));
      input[0] = batch.source[sequence * seq + seq - 1];
    } else {
      input[0] = next();
    }
    std::generate_n(target, seq, std::ref(next));
    std::copy_n(target, seq - 1, input + 1);
  }

  Arch arch;
  int64_t sequences, seq;
  uint64_t seed;
  int64_t before = 0, after = 0;  // special tokens around each window
};

}  // namespace depthscope::data
