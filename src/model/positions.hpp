// The fixed tables that tell a model where its tokens are.
#pragma once

#include <vector>

#include "options/architecture.hpp"

namespace depthscope::model {

template <class T>
struct PositionTables {
  PositionTables(const Architecture& model, int64_t batch, int64_t seq);
  const T* rope_table(bool of_window) const {
    return (of_window && !window_rope.empty() ? window_rope : rope).data();
  }
  int64_t bytes() const {
    return (added.size() + rope.size() + window_rope.size()) * sizeof(T) +
           types.size() * sizeof(int32_t);
  }

  std::vector<T> added;        // [seq, width]: sines at even features, and cosines at odd ones
  std::vector<T> rope;         // [seq, rotated features], as autodiff::rotate takes it
  std::vector<T> window_rope;  // the same under --window-rope-base, or empty
  // [batch, seq]: every token is of the first segment, and every patch gets the one bias. A class
  // token gets none, and has −1.
  std::vector<int32_t> types;
};

// The row of the learned positions for each of the tokens, in sequences of `seq`.
void learned_positions(const Architecture& model, const std::vector<int32_t>& tokens, int64_t seq,
                       std::vector<int32_t>& rows);

}  // namespace depthscope::model
