// The encoder or the decoder, as a part of the axis of sublayers.
#pragma once

#include <cstdint>
#include <span>
#include <string>

namespace depthscope::stats {

struct Stack {
  std::string name;  // "encoder" or "decoder" in an encoder-decoder, otherwise empty
  int64_t first_layer = 0;
  int64_t blocks = 0;
  int64_t layers_per_block = 0;

  std::span<const double> part_of(std::span<const double> row) const {
    return row.subspan(first_layer, blocks * layers_per_block);
  }
};

}  // namespace depthscope::stats
