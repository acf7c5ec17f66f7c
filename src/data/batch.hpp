#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

namespace depthscope::data {

// Which part of a batch one is, under --accumulate.
struct MicroBatch {
  int64_t index = 0, count = 1;
  int64_t other_targets = 0;  // in the other parts; the loss is a mean over all
  // Of padded batches, the sums of their input_length and of their source_length.
  int64_t other_inputs = 0, other_sources = 0;

  bool is_first() const { return index == 0; }
  bool is_last() const { return index + 1 == count; }
};

// Arrays that a task does not use stay empty.
struct Batch {
  // [batch, seq]. `input` feeds the last stack and `source` the encoder of an encoder-decoder.
  // A target of -1 is ignored; at least one is not.
  std::vector<int32_t> input, target, source;
  // [batch], at least 1: the tokens before the padding. Empty if nothing is padded.
  std::vector<int32_t> input_length, source_length;
  // [batch, seq, width], for regression; `input_vectors` feeds both stacks of an encoder-decoder.
  // For images it is [batch, seq, a patch's values], and `input` is 0 at a class token and else -1.
  std::vector<float> input_vectors, target_vectors;

  // Model::index_batch() fills these, for the models that need them.
  // [batch, seq]: the row of the learned positions for each token of `input` and of `source`.
  std::vector<int32_t> input_position, source_position;
  // The different ids of `input` and `target`, rising, and [batch, seq] each input's place among
  // them.
  std::vector<int32_t> distinct, input_rank;

  MicroBatch micro = {};

  // The tokens, or the entries of vectors, that the loss scores.
  int64_t targets() const {
    return std::ranges::count_if(target, [](int32_t id) { return id >= 0; }) +
           std::ssize(target_vectors);
  }
};

}  // namespace depthscope::data
