// The accumulators that the statistics of gradients and of updates share.
#pragma once

#include "stats/accumulator.hpp"

namespace depthscope::stats {

struct JointNorm {
  double norm = 0;

  void add(const GradientNorm& parameter) { norm = std::hypot(norm, parameter.value); }
  double value() const { return norm; }
};

// NaN if nothing was updated.
struct UpdateRatio {
  double old_squares = 0, change_squares = 0;

  void add(const Change& change) {
    old_squares += change.old_squares;
    change_squares += change.change_squares;
  }
  double value() const { return std::sqrt(change_squares / old_squares); }
};

// One value for each of Outer, which is NaN if the model has no such part.
template <class Accumulator, class Shown>
struct ByOuterPart {
  std::array<Accumulator, kOuterNames.size()> parts{};
  std::array<bool, kOuterNames.size()> exists{};

  void add(const Shown& piece) {
    parts[size_t(piece.outer)].add(piece);
    exists[size_t(piece.outer)] = true;
  }
  auto value() const {
    std::array<double, kOuterNames.size()> values{};
    for (size_t i = 0; i < parts.size(); ++i) values[i] = exists[i] ? parts[i].value() : NAN;
    return values;
  }
};

}  // namespace depthscope::stats
