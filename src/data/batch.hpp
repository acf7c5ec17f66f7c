#pragma once

#include <cstdint>
#include <vector>

namespace depthscope::data {

// Arrays that a task does not use stay empty.
struct Batch {
  // [batch, seq]. `input` feeds the last stack and `source` the encoder of an encoder-decoder.
  // A target of -1 is ignored; at least one is not.
  std::vector<int32_t> input, target, source;
  // [batch], at least 1: the tokens before the padding. Empty if nothing is padded.
  std::vector<int32_t> input_length, source_length;
  // [batch, seq, width], for regression; `input_vectors` feeds both stacks of an encoder-decoder.
  std::vector<float> input_vectors, target_vectors;

  // Model::index_batch() fills these, for the models that need them.
  // [batch, seq]: the row of the learned positions for each token of `input` and of `source`.
  std::vector<int32_t> input_position, source_position;
  // The different ids of `input` and `target`, rising, and [batch, seq] each input's place among
  // them.
  std::vector<int32_t> distinct, input_rank;
};

}  // namespace depthscope::data
