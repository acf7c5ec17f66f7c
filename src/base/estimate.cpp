#include "base/estimate.hpp"

#include <algorithm>
#include <boost/math/distributions/students_t.hpp>
#include <cmath>
#include <numeric>

namespace depthscope {
namespace {

double mean(const std::vector<double>& values) {
  return std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
}

std::vector<double> logarithms(std::span<const double> values) {
  std::vector<double> logs;
  for (const double value : values) logs.push_back(std::log(value));
  return logs;
}

}  // namespace

double median(std::vector<double> values) {
  std::sort(values.begin(), values.end());
  return std::midpoint(values[(values.size() - 1) / 2], values[values.size() / 2]);
}

Estimate arithmetic_mean(std::span<const double> values) {
  std::vector<double> finite(values.begin(), values.end());
  std::erase_if(finite, [](double value) { return !std::isfinite(value); });
  Estimate estimate{.count = std::ssize(finite)};
  if (finite.empty()) return estimate;
  estimate.mean = mean(finite);
  if (finite.size() == 1) return estimate;

  const auto n = static_cast<double>(finite.size());
  double squares = 0;
  for (const double value : finite) squares += std::pow(value - estimate.mean, 2);
  const double t = quantile(boost::math::students_t(n - 1), 0.975);
  const double half_width = t * std::sqrt(squares / (n - 1) / n);
  estimate.low = estimate.mean - half_width;
  estimate.high = estimate.mean + half_width;
  return estimate;
}

Estimate geometric_mean(std::span<const double> values) {
  const Estimate logs = arithmetic_mean(logarithms(values));
  if (const int64_t zeros = std::count(values.begin(), values.end(), 0.0); zeros > 0) {
    return {.mean = 0, .count = logs.count + zeros};
  }
  return {std::exp(logs.mean), std::exp(logs.low), std::exp(logs.high), logs.count};
}

int64_t values_to_settle(const Estimate& estimate, int64_t most) {
  const auto t = [](int64_t n, double level) {
    return quantile(boost::math::students_t(double(n - 1)), level);
  };
  const double deviation = (estimate.high - estimate.mean) / t(estimate.count, 0.975) *
                           std::sqrt(double(estimate.count));
  int64_t n = estimate.count + 1;
  while (n < most &&
         (t(n, 0.975) + t(n, 0.8)) * deviation >= std::abs(estimate.mean) * std::sqrt(n))
    ++n;
  return n;
}

PowerLaw fit_power_law(std::span<const double> x, std::span<const double> y) {
  const std::vector<double> u = logarithms(x);
  const std::vector<double> v = logarithms(y);
  const double u_mean = mean(u);
  const double v_mean = mean(v);
  double uu = 0;
  double uv = 0;
  for (size_t i = 0; i < u.size(); ++i) {
    uu += (u[i] - u_mean) * (u[i] - u_mean);
    uv += (u[i] - u_mean) * (v[i] - v_mean);
  }
  const double slope = uv / uu;
  std::vector<double> squared_residuals;
  squared_residuals.reserve(u.size());
  for (size_t i = 0; i < u.size(); ++i) {
    squared_residuals.push_back(std::pow(v[i] - v_mean - slope * (u[i] - u_mean), 2));
  }
  return {slope, std::exp(v_mean - slope * u_mean), std::exp(std::sqrt(mean(squared_residuals)))};
}

}  // namespace depthscope
