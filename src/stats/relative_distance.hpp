// The accumulator of rounding_error and grad_rounding_error.
#pragma once

#include "stats/accumulator.hpp"

namespace depthscope::stats {

// ‖values − reference‖ / ‖reference‖
struct RelativeDistance {
  double difference_squares = 0, reference_squares = 0;

  template <class T>
  void add(const BesideFloat32<T>& pair) {
    constexpr int kMostExponent = 300;  // with which the squares stay within a double
    const double factor = std::ldexp(1.0, std::min(pair.exponent, kMostExponent));
    const T *const values = pair.values.data, *const reference = pair.reference.data;
    for (int64_t i = 0; i < pair.values.size(); ++i) {
      const double exact = reference != nullptr ? reference[i] : 0;
      const double difference = (values != nullptr ? factor * values[i] : 0) - exact;
      difference_squares += difference * difference;
      reference_squares += exact * exact;
    }
  }
  void merge(const RelativeDistance& later) {
    difference_squares += later.difference_squares;
    reference_squares += later.reference_squares;
  }
  double value() const {
    return difference_squares == 0 ? 0 : std::sqrt(difference_squares / reference_squares);
  }
};

}  // namespace depthscope::stats
