// The rows that all activations of a tape share, and how they are cut for threads.
#pragma once

#include <algorithm>
#include <cstdint>

namespace depthscope::autodiff {

struct Range {
  int64_t begin = 0, end = 0;
  int64_t size() const { return end - begin; }
  bool empty() const { return end <= begin; }
};

// Part `index` of n items in `parts` nearly equal parts.
inline Range part_of(int64_t n, int64_t index, int64_t parts) {
  return {n * index / parts, n * (index + 1) / parts};
}

// `groups` groups of `group_size` rows: sequences of tokens, or one group of samples.
// Each group is cut into chunks by the shape alone. A sum over rows is made chunk by chunk and
// then over the chunks in order, so its bits do not depend on which thread had which chunk.
struct Rows {
  static constexpr int64_t kChunkRows = 32;
  int64_t groups = 1, group_size = 1;

  int64_t count() const { return groups * group_size; }
  // A small batch has chunks of half the size, so that more threads can have one.
  int64_t chunks_per_group() const {
    const int64_t whole = (group_size + kChunkRows - 1) / kChunkRows;
    return groups * whole < 16 && 2 * group_size > kChunkRows ? 2 * whole : whole;
  }
  int64_t chunks() const { return groups * chunks_per_group(); }
  int64_t first_row(int64_t chunk) const { return chunk * group_size / chunks_per_group(); }
  Range chunk(int64_t index) const { return {first_row(index), first_row(index + 1)}; }

  // `lengths` [groups] counts the rows before each group's padding; null means none is padded.
  int64_t length(int64_t group, const int32_t* lengths) const {
    return lengths != nullptr ? lengths[group] : group_size;
  }
  bool is_padding(int64_t row, const int32_t* lengths) const {
    return lengths != nullptr && row % group_size >= lengths[row / group_size];
  }
  Range unpadded_chunk(int64_t index, const int32_t* lengths) const {
    const int64_t group = index / chunks_per_group();
    const Range rows = chunk(index);
    return {rows.begin,
            std::clamp(group * group_size + length(group, lengths), rows.begin, rows.end)};
  }
};

}  // namespace depthscope::autodiff
