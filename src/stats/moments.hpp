// Means and variances that can be put together from parts.
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>

#include "kernels/kernels.hpp"

namespace depthscope::stats {

// size × 2^exponent. What is too small even for a double becomes its smallest normal number, not 0.
inline double scaled(double size, int exponent) {
  const double value = exponent == 0 ? size : std::ldexp(size, exponent);
  return size > 0 ? std::max(value, std::numeric_limits<double>::min()) : size;
}

// The moments of some values, which are stored divided by 2^exponent. Every result is a true value.
class Moments {
 public:
  Moments() = default;
  explicit Moments(const kernels::Moments& stored, int exponent = 0)
      : stored_(stored), exponent_(exponent) {}

  // Takes in another part of the same tensor, by the pairwise update of Chan, Golub and LeVeque.
  void merge(const Moments& other) {
    const kernels::Moments& part = other.stored_;
    if (part.count == 0) return;
    const double delta = part.mean - stored_.mean,
                 share = part.count / (stored_.count + part.count);
    stored_.centred_squares += part.centred_squares + delta * stored_.count * share * delta;
    stored_.mean += delta * share;
    stored_.count += part.count;
    exponent_ = other.exponent_;
  }

  double mean() const { return std::ldexp(stored_.mean, exponent_); }
  // The population variance.
  double variance() const { return scaled(stored_.centred_squares / stored_.count, 2 * exponent_); }
  // The L2 norm.
  double norm() const {
    const double squares = stored_.centred_squares + stored_.count * stored_.mean * stored_.mean;
    return scaled(std::sqrt(squares), exponent_);
  }

 private:
  kernels::Moments stored_;
  int exponent_ = 0;
};

}  // namespace depthscope::stats
