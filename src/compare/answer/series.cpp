#include "compare/answer/series.hpp"

#include <algorithm>
#include <cmath>

#include "base/brief.hpp"
#include "base/names.hpp"
#include "render/shown.hpp"

namespace depthscope::compare {

const Group* Series::deepest_trained(int64_t below) const {
  const Group* found = nullptr;
  for (const Group* group : depths) {
    if (group->is_judged() && !group->has_failed() && group->first().depth < below) found = group;
  }
  return found;
}

std::vector<Series> series_of(const std::vector<Group>& groups) {
  const auto worth = [](const Group* group) {
    const bool failed = group->has_failed();
    return std::tuple(group->first().steps, !failed,
                      failed ? -group->first().lr : -group->trial().loss);
  };
  std::vector<Series> all;
  for (const Family& family : families(groups, {"depth", "lr", "steps"})) {
    std::map<int64_t, const Group*> by_depth;
    for (const Group* group : family.groups) {
      if (!group->is_finished()) continue;
      const Group*& chosen = by_depth.try_emplace(group->first().depth, group).first->second;
      if (worth(group) > worth(chosen)) chosen = group;
    }
    Series series;
    for (const auto& [depth, group] : by_depth) {
      series.depths.push_back(group);
      if (group->has_failed() && series.failure == nullptr) series.failure = group;
      if (!group->has_failed() && group->is_judged()) series.failure = nullptr;
    }
    if (!series.depths.empty()) all.push_back(series);
  }
  return all;
}

std::string depth_text(const Group& group) {
  const RunSummary& run = group.first();
  if (run.encoder_blocks > 0) return sentence("{}+{} blocks", run.encoder_blocks, run.depth);
  return run.depth > 0 ? counted(run.depth, "block") : "an unstated depth";
}

std::string rate_text(const Group& group) {
  return "a learning rate of " + brief(group.first().lr);
}

std::string loss_text(const Group& group) {
  return render::plus_minus<3>(arithmetic_mean(group.values(&RunSummary::compared_loss)));
}

std::string seeds_clause(const Group& group) {
  const int64_t seeds = group.count(group.health()), runs = std::ssize(group.runs);
  return seeds < runs ? sentence(" with {} of {} seeds", seeds, runs) : "";
}

std::string some_of(std::vector<std::string> names, size_t most) {
  if (const size_t count = names.size(); count > most) {
    names.resize(most);
    names.back() = sentence("{} more", count - most + 1);
  }
  return listed(names);
}

std::string each_of(std::vector<std::pair<double, std::string>> values) {
  constexpr size_t kMostValues = 4;
  std::ranges::stable_sort(values, {}, &std::pair<double, std::string>::first);
  std::vector<std::string> parts, names;
  for (size_t i = 0; i < values.size(); ++i) {
    names.push_back(values[i].second);
    if (i + 1 < values.size() && brief(values[i + 1].first) == brief(values[i].first)) continue;
    parts.push_back(sentence("{} for {}", values[i].first, some_of(std::exchange(names, {}), 4)));
  }
  if (parts.size() > kMostValues) {
    return sentence("between {} ({}) and {} ({})", values.front().first, values.front().second,
                    values.back().first, values.back().second);
  }
  if (parts.size() > 1) parts.back().insert(0, "and ");
  return joined(parts, ", ");
}

}  // namespace depthscope::compare
