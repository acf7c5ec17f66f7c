#include "runs/watched.hpp"

#include <algorithm>
#include <cmath>

#include "base/estimate.hpp"
#include "stats/verdict.hpp"

namespace depthscope::runs {

int64_t first_step(const Header& header, size_t steps) {
  return int64_t(std::fmin(std::fmax(header.number("first_step"), 0), double(steps)));
}

std::vector<double> known_losses(const Header& header, std::vector<double> loss) {
  if (!header.is_watched()) return loss;
  const int64_t first = first_step(header, loss.size());
  const double failure = header.number("failure_step");
  const auto finite = std::find_if(loss.begin() + first, loss.end(),
                                   [](double value) { return std::isfinite(value); });
  double known = finite == loss.end() ? kNone : *finite;
  for (int64_t step = first; step < std::ssize(loss) && double(step) != failure; ++step) {
    if (std::isfinite(loss[step])) known = loss[step];
    loss[step] = known;
  }
  loss.erase(loss.begin(), loss.begin() + first);
  return loss;
}

double latest_level(std::span<const double> loss, size_t count, bool is_under_way) {
  constexpr size_t kLastSteps = 5;
  constexpr double kErrors = 4;
  const double level = arithmetic_mean(loss.last(count)).mean;
  if (!is_under_way || count <= kLastSteps) return level;
  const double last = arithmetic_mean(loss.last(kLastSteps)).mean;
  const double noise = stats::batch_noise(loss.first(loss.size() - count));  // before the spike
  return last < level - kErrors * noise / std::sqrt(double(kLastSteps)) ? last : level;
}

double latest_loss(const Header& header, const std::vector<double>& loss) {
  const double held_out = header.number("eval_loss");
  if (!header.is_watched() || loss.empty()) return held_out;
  if (header.number("eval_step") >= header.number("steps")) return held_out;
  const size_t count = std::min<size_t>(stats::tenth_of(loss), stats::kEvalBatches);
  return std::fmax(held_out, latest_level(loss, count, header.is_under_way()));
}

}  // namespace depthscope::runs
