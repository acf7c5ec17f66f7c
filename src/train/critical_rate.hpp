// The search for the critical learning rate: that above which one update raises the loss.
#pragma once

#include <functional>
#include <optional>

namespace depthscope::train {

// What a search usually costs, with its gradient, in forward passes.
inline constexpr int kCriticalRatePasses = 10;

// The rise of the loss after an update at this rate; nothing if it was stopped.
using RiseAt = std::function<std::optional<double>(double rate)>;

// Doubles or halves from `start` until the rise changes its sign, and then bisects. It tries only
// the rates 2^(k/16), so the answer does not depend on `start` if the sign changes once. NaN counts
// as a rise, and a change of at most `noise` as none. If no rate lowers the loss, the result is 0,
// and if none raises it, infinity.
std::optional<double> find_critical_rate(const RiseAt& rise_at, double start, double noise);

}  // namespace depthscope::train
