#include "compare/branches.hpp"

#include <algorithm>
#include <cmath>
#include <regex>

#include "base/brief.hpp"
#include "compare/answer/series.hpp"

namespace depthscope::compare {

using Branch = Branching::Branch;

std::string changes_of(const RunSummary& branch) {
  const std::string changes = branch.text("changes");
  return !branch.label.empty() ? branch.label : changes.empty() ? "no change" : changes;
}

double is_rescued(const Branching& from, const RunSummary& branch) {
  if (from.parent == nullptr || !from.parent->diagnosis.is_failure()) return kNone;
  if (branch.diagnosis.is_failure()) return 0;
  return branch.healthy() && branch.steps >= from.parent->steps ? 1 : kNone;
}

std::string parent_name(const Branching& from) {
  if (from.parent == nullptr) return from.parent_run;
  const Group& group = *from.parent_group;
  if (from.parent->is_branch()) return "the branch " + group.name;
  return joined({group.name, "at " + depth_text(group),
                 group.rates > 1 ? "and " + rate_text(group) : "",
                 group.runs.size() > 1 ? sentence("(seed {})", from.parent->seed) : ""});
}

void add_branch_groups(std::vector<Group>& groups, std::span<const RunSummary> branches) {
  for (Group& group : group_runs(branches)) {
    const RunSummary& run = group.first();
    group.id = std::ssize(groups);
    // The seeds of a setting have one name.
    static const std::regex seed(" ?--seed \\d+");
    std::string changes = changes_of(run);
    if (group.runs.size() > 1 && run.label.empty()) {
      changes =
          joined({std::regex_replace(run.text("changes"), seed, ""), "several seeds"}, " and ");
    }
    group.name = group.series = group.model = group.curve =
        sentence("{} from step {} with {}", run.scheme, run.number("at"), changes);
    groups.push_back(std::move(group));
  }
}

std::vector<Branching> branchings_of(const std::vector<Group>& groups) {
  std::map<std::string, Branch> by_hash;
  for (const Group& group : groups) {
    for (const RunSummary* run : group.runs) {
      for (const std::string& hash : run->hashes) by_hash[hash] = {&group, run};
    }
  }
  std::vector<Branching> all;
  std::map<std::string, size_t> places;
  for (const Group& group : groups) {
    for (const RunSummary* run : group.runs) {
      if (!run->is_branch()) continue;
      const auto [place, is_new] = places.try_emplace(run->text("from_hash"), all.size());
      const Branch parent = by_hash[place->first];
      if (is_new) all.push_back({parent.group, parent.run, run->parent_name(), {}});
      all[place->second].branches.push_back({&group, run});
    }
  }
  std::ranges::stable_sort(all, {}, [](const Branching& from) {
    return from.parent != nullptr ? std::pair(from.parent_group->id, from.parent->seed)
                                  : std::pair(INT64_MAX, INT64_MAX);
  });
  return all;
}

}  // namespace depthscope::compare
