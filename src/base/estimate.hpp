// Means over seeds, and fits.
#pragma once

#include <cstdint>
#include <limits>
#include <span>
#include <vector>

namespace depthscope {

inline constexpr double kNone = std::numeric_limits<double>::quiet_NaN();

// A mean with its 95% Student's t interval. No value gives no mean, and one gives no interval.
struct Estimate {
  double mean = kNone;
  double low = kNone;
  double high = kNone;
  int64_t count = 0;  // the values that were finite, and so went in
};

double median(std::vector<double> values);  // of at least one

Estimate arithmetic_mean(std::span<const double> values);

// Of the logarithms. Negative values are left out; a zero makes the mean 0, without an interval.
Estimate geometric_mean(std::span<const double> values);

// How many values of this spread would show a mean of this size to differ from 0, four times out of
// five. It takes a mean with an interval, and stops counting at `most`.
int64_t values_to_settle(const Estimate& estimate, int64_t most);

// y = prefactor * x^exponent, by least squares on the logarithms.
struct PowerLaw {
  double exponent = kNone;
  double prefactor = kNone;
  double scatter = kNone;  // exp of the RMS residual: 1 is a perfect fit
};

// Takes positive values, and at least two different x.
PowerLaw fit_power_law(std::span<const double> x, std::span<const double> y);

}  // namespace depthscope
