#include "data/task_draws.hpp"

#include <cmath>
#include <numbers>
#include <numeric>
#include <utility>

#include "base/threefry.hpp"

namespace depthscope::data {
namespace {

constexpr uint64_t kFirstFixtureStream = 16;  // the splits come before

// libm's log differs in the last bit between versions and between CPUs.
// log(m 2^e) = e log 2 + 2 atanh(z) with z = (m - 1) / (m + 1), and |z| <= 1/3.
double portable_log(double x) {
  int exponent = 0;
  const double mantissa = std::frexp(x, &exponent);
  const double z = (mantissa - 1) / (mantissa + 1);
  double series = 0;
  for (int odd = 21; odd > 0; odd -= 2) series = series * (z * z) + 1.0 / odd;
  return exponent * std::numbers::ln2 + 2 * z * series;
}

}  // namespace

Draws::Draws(uint64_t seed, Split split, int64_t index, int64_t sequence)
    : key_{seed, static_cast<uint64_t>(split)},
      place_{static_cast<uint64_t>(index), static_cast<uint64_t>(sequence)} {}

Draws::Draws(Fixture fixture, int64_t index)
    : key_{0, kFirstFixtureStream + static_cast<uint64_t>(fixture)},
      place_{static_cast<uint64_t>(index), 0} {}

uint64_t Draws::bits() {
  if (drawn_ % 4 == 0) {
    block_ = threefry<uint64_t>({place_[0], place_[1], drawn_ / 4, 0}, {key_[0], key_[1], 0, 0});
  }
  return block_[drawn_++ % 4];
}

int64_t Draws::below(int64_t count) {
  return static_cast<int64_t>(bits() % static_cast<uint64_t>(count));  // biased by count / 2^64
}

double Draws::uniform() { return static_cast<double>(bits() >> 11) * 0x1p-53; }

// Marsaglia's polar method.
float Draws::normal() {
  while (true) {
    const double u = 2 * uniform() - 1;
    const double v = 2 * uniform() - 1;
    const double s = u * u + v * v;
    if (s > 0 && s < 1) return static_cast<float>(u * std::sqrt(-2 * portable_log(s) / s));
  }
}

// Fisher and Yates's shuffle; std::shuffle differs between standard libraries.
std::vector<int32_t> Draws::permutation(int64_t count) {
  std::vector<int32_t> result(count);
  std::iota(result.begin(), result.end(), 0);
  for (int64_t i = count - 1; i > 0; --i) std::swap(result[i], result[below(i + 1)]);
  return result;
}

}  // namespace depthscope::data
