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
  void merge(Moments other) {
    const kernels::Moments& part = other.stored_;
    if (part.count == 0) return;
    if (exponent_ != other.exponent_) {  // as between micro-batches; zeros set no scale
      const bool keeps_own = other.is_zero() || (!is_zero() && exponent_ > other.exponent_);
      keeps_own ? other.set_exponent(exponent_) : set_exponent(other.exponent_);
    }
    const double delta = part.mean - stored_.mean,
                 share = part.count / (stored_.count + part.count);
    stored_.centred_squares += part.centred_squares + delta * stored_.count * share * delta;
    stored_.mean += delta * share;
    stored_.count += part.count;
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
  bool is_zero() const { return stored_.mean == 0 && stored_.centred_squares == 0; }
  void set_exponent(int exponent) {
    stored_.mean = std::ldexp(stored_.mean, exponent_ - exponent);
    stored_.centred_squares = std::ldexp(stored_.centred_squares, 2 * (exponent_ - exponent));
    exponent_ = exponent;
  }

  kernels::Moments stored_;
  int exponent_ = 0;
};

}  // namespace depthscope::stats
