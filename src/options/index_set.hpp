// Some of a run's sublayers or steps, such as "0..3,40,last".
#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <string_view>

namespace depthscope::options {

struct IndexSet {
  static constexpr size_t kMostIndices = 10'000;

  std::set<int64_t> indices;
  bool has_last = false;

  // From a comma list of whole numbers, ranges, `first` and `last`. The InputError starts with
  // `origin`.
  static IndexSet parse(std::string_view typed, const std::string& origin);
  // One spelling for each set, which parse() reads back.
  std::string text() const;

  bool empty() const { return indices.empty() && !has_last; }
  bool contains(int64_t index, int64_t last) const {
    return indices.contains(index) || (has_last && index == last);
  }
  // Its members on an axis from 0 to `last`.
  std::set<int64_t> up_to(int64_t last) const;
};

}  // namespace depthscope::options
