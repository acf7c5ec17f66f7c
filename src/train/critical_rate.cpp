#include "train/critical_rate.hpp"

#include <algorithm>
#include <cmath>

namespace depthscope::train {

std::optional<double> find_critical_rate(const RiseAt& rise_at, double start, double noise) {
  constexpr int kOctave = 16, kFarthest = 100 * kOctave;
  const auto rate_of = [](double tick) { return std::exp2(tick / kOctave); };
  bool has_fallen = false, is_stopped = false;
  const auto rises = [&](int tick) {
    const std::optional<double> rise = is_stopped ? std::nullopt : rise_at(rate_of(tick));
    is_stopped = !rise;
    has_fallen |= rise && *rise < -noise;
    return rise && !(*rise <= noise);
  };

  int low = std::clamp(int(std::round(std::log2(start))) * kOctave, -kFarthest, kFarthest);
  int high = low;
  if (rises(low)) {
    for (low -= kOctave; low > -kFarthest && rises(low); low -= kOctave) high = low;
  } else {
    for (high += kOctave; high < kFarthest && !rises(high); high += kOctave) low = high;
  }
  // On a parabola the loss is lowest at half of the critical rate.
  if (!has_fallen) rises(low - kOctave);
  while (has_fallen && high - low > 1) {
    const int middle = low + (high - low) / 2;
    (rises(middle) ? high : low) = middle;
  }
  if (is_stopped) return std::nullopt;
  if (high >= kFarthest) return HUGE_VAL;
  return has_fallen ? rate_of((low + high) / 2.0) : 0;
}

}  // namespace depthscope::train
