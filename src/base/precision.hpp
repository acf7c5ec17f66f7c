// The numbers that a run's arithmetic can hold. It flushes denormals to zero.
#pragma once

#include <cmath>
#include <limits>

namespace depthscope {

struct NumberRange {
  const char* name;
  double smallest, largest;

  bool holds(double x) const {
    return x == 0 || (std::abs(x) >= smallest && std::abs(x) <= largest);
  }
};

inline NumberRange number_range(bool float32) {
  using Single = std::numeric_limits<float>;
  using Double = std::numeric_limits<double>;
  return float32 ? NumberRange{"float32", Single::min(), Single::max()}
                 : NumberRange{"float64", Double::min(), Double::max()};
}

}  // namespace depthscope
