#include "compare/limits.hpp"

#include <algorithm>
#include <cmath>

namespace depthscope::compare {
namespace {

using Tried = Trials::const_iterator;

Tried best_trial(const Trials& trials, bool (*counts)(const Trial&)) {
  auto best = trials.end();
  for (auto tried = trials.begin(); tried != trials.end(); ++tried) {
    const Trial& trial = tried->second;
    if (std::isnan(trial.loss) || !counts(trial)) continue;
    if (best == trials.end() || trial.loss < best->second.loss) best = tried;
  }
  return best;
}

}  // namespace

Bracket around(const Trials& trials, Tried answer) {
  if (answer == trials.end()) return {};
  return {answer == trials.begin() ? kNone : std::prev(answer)->first, answer->first,
          std::next(answer) == trials.end() ? kNone : std::next(answer)->first};
}

Bracket below_all(const Trials& trials) {
  return {.above = trials.empty() ? kNone : trials.begin()->first};
}

bool loses_most_of(const Trial& best, const Trial& higher_rate) {
  return best.trained && higher_rate.gain < best.gain / 2;
}

Bracket lowest_loss(const Trials& trials) {
  auto best = best_trial(trials, [](const Trial& trial) { return trial.stable || trial.trained; });
  if (best == trials.end()) best = best_trial(trials, [](const Trial&) { return true; });
  return around(trials, best);
}

Bracket best_rate(const Trials& trials) {
  const Bracket best = lowest_loss(trials);
  return !std::isnan(best.at) && trials.at(best.at).learnt ? best : Bracket{};
}

double interpolated_rate(const Trials& trials) {
  const Bracket best = lowest_loss(trials);
  if (std::isnan(best.below + best.above) || !trials.at(best.at).trained) return kNone;
  const double down = std::log(best.at / best.below), up = std::log(best.above / best.at);
  const double rise_down = trials.at(best.below).loss - trials.at(best.at).loss;
  const double rise_up = trials.at(best.above).loss - trials.at(best.at).loss;
  if (rise_down <= 0 || rise_up < 0) return kNone;  // a neighbour failed, with a lower loss
  return best.at * std::exp((up * up * rise_down - down * down * rise_up) /
                            (2 * (up * rise_down + down * rise_up)));
}

Bracket largest_stable_rate(const Trials& trials) {
  const auto best = best_trial(trials, [](const Trial& trial) { return trial.stable; });
  if (best == trials.end()) return below_all(trials);
  const auto fails = [&](const auto& tried) {
    return !tried.second.stable || loses_most_of(best->second, tried.second);
  };
  return around(trials, std::prev(std::find_if(best, trials.end(), fails)));
}

Bracket deepest_stable(const Trials& trials) {
  auto deepest = trials.end();
  for (auto tried = trials.begin(); tried != trials.end(); ++tried) {
    if (tried->second.stable) deepest = tried;
  }
  return deepest == trials.end() ? below_all(trials) : around(trials, deepest);
}

}  // namespace depthscope::compare
