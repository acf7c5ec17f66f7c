#include "compare/branches.hpp"

#include <algorithm>
#include <cmath>
#include <regex>

#include "base/names.hpp"
#include "compare/answer/series.hpp"
#include "compare/tables/tables.hpp"
#include "compare/views/views.hpp"

namespace depthscope::compare {
namespace {

using Branch = Branching::Branch;
using render::Finding;

std::string changes_of(const RunSummary& branch) {
  const std::string changes = branch.text("changes");
  return !branch.label.empty() ? branch.label : changes.empty() ? "no change" : changes;
}

// A shorter branch may only have stopped before the failure.
double is_rescued(const Branching& from, const RunSummary& branch) {
  if (from.parent == nullptr || !from.parent->diagnosis.is_failure()) return kNone;
  if (branch.diagnosis.is_failure()) return 0;
  return branch.healthy() && branch.steps >= from.parent->steps ? 1 : kNone;
}

bool has_one_step(const Branching& from) {
  return std::ranges::all_of(from.branches, [&](const Branch& one) {
    return one.run->number("at") == from.branches.front().run->number("at");
  });
}

std::string parent_name(const Branching& from) {
  if (from.parent == nullptr) return from.parent_run;
  const Group& group = *from.parent_group;
  if (from.parent->is_branch()) return "the branch " + group.name;
  return joined({group.name, "at " + depth_text(group),
                 group.rates > 1 ? "and " + rate_text(group) : "",
                 group.runs.size() > 1 ? sentence("(seed {})", from.parent->seed) : ""});
}

Finding finding_of(const Branching& from) {
  std::vector<const RunSummary*> runs;
  runs.reserve(from.branches.size());
  for (const Branch& branch : from.branches) runs.push_back(branch.run);
  std::ranges::stable_sort(runs, {}, [](const RunSummary* run) {
    return std::isnan(run->eval_loss) ? HUGE_VAL : run->eval_loss;
  });
  const bool has_failed = from.parent != nullptr && from.parent->diagnosis.is_failure();
  const auto is_acquired = [](const diagnosis::Sign& sign) { return sign.step > 0; };
  std::vector<std::string> well, failing, open, warned;
  for (const RunSummary* run : runs) {
    const std::string name =
        changes_of(*run) + (has_one_step(from) ? "" : sentence(" from step {}", run->number("at")));
    const bool is_well = has_failed ? is_rescued(from, *run) == 1 : run->healthy();
    (is_well ? well : run->diagnosis.is_failure() ? failing : open).push_back(name);
    if (is_well && std::ranges::any_of(run->diagnosis.signs, is_acquired)) warned.push_back(name);
  }
  const auto best = std::ranges::find_if(runs, [&](const RunSummary* run) {
    return has_failed ? is_rescued(from, *run) == 1 : run->healthy();
  });
  const auto about = [](const char* text, const std::vector<std::string>& names) {
    constexpr size_t kMostNamed = 4;
    std::vector<std::string> named(names.begin(),
                                   names.begin() + std::min(names.size(), kMostNamed));
    if (names.size() > kMostNamed) named.push_back(sentence("{} more", names.size() - kMostNamed));
    return names.empty() ? "" : sentence(text, joined(named, "; "));
  };
  const std::string since =
      has_one_step(from) ? sentence(" from step {}", runs.front()->number("at")) : "";
  const std::string which = runs.size() == 1 ? "The branch"
                            : well.empty()
                                ? sentence("None of {} branches", runs.size())
                                : sentence("{} of {} branches", well.size(), runs.size());
  const bool is_denied = runs.size() == 1 && well.empty(), is_plural = well.size() > 1;
  return {
      has_failed ? sentence("{}{} {} {}.", which, since,
                            is_denied   ? "does not rescue"
                            : is_plural ? "rescue"
                                        : "rescues",
                            parent_name(from))
                 : sentence("{}{} of {} {} healthy.", which, since, parent_name(from),
                            is_denied   ? "is not"
                            : is_plural ? "are"
                                        : "is"),
      joined(
          {well.empty()
               ? ""
               : sentence("With {}, it is healthy at step {}, and has a held-out loss of {}.",
                          well.front(), (*best)->steps, (*best)->eval_loss),
           well.size() < 2 ? ""
                           : about("It is also healthy with: {}.", {well.begin() + 1, well.end()}),
           about("Warning signs remain, so the failure may only come later, with: {}.", warned),
           about("It fails with: {}.", failing), about("It is too early to say with: {}.", open),
           from.parent == nullptr ? "Add the parent's file to see which branches rescue it." : ""}),
      {"branches"}};
}

}  // namespace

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

Table branch_table(const std::vector<Branching>& branchings) {
  Table table;
  for (const Branching& from : branchings) {
    const auto add = [&](const Branch& one, bool is_parent) {
      const RunSummary& run = *one.run;
      Row row;
      row.add(column::name, is_parent ? "parent" : changes_of(run))
          .add(column::parent, from.parent_run)
          .add(column::parent_setting, parent_name(from))
          .add(column::changes, is_parent ? "" : run.text("changes"))
          .add(column::branch_step, is_parent ? kNone : run.number("at"))
          .add(column::steps, run.steps)
          .add(column::diagnosis,
               run.interrupted() ? "interrupted" : health_name(run.diagnosis.health()))
          .add(column::rescued, is_parent ? kNone : is_rescued(from, run))
          .add(column::signs, run.account.signs)
          .add(column::eval_loss, run.eval_loss);
      add_onset(row, run);
      row.add(column::group, one.group->id)
          .add(column::run, run.path.stem().string())
          .add(column::file, run.path.string());
      table.push_back(std::move(row));
    };
    if (from.parent != nullptr) add({from.parent_group, from.parent}, true);
    for (const Branch& branch : from.branches) add(branch, false);
  }
  return table;
}

void print_branches(Printer& printer, const Table& branches) {
  const Show rescued = [](const Row& row) {
    const double value = row.number(column::rescued);
    return std::isnan(value) ? "" : value > 0 ? "yes" : "no";
  };
  const Show held_out = [](const Row& row) {
    return render::plus_minus<3>({row.number(column::eval_loss)});
  };
  Shown parent = key(column::parent_setting);
  parent.content = Content::names;
  for (auto first = branches.begin(); first != branches.end();) {
    const auto end = std::find_if(first, branches.end(), [&](const Row& row) {
      return row.text(column::parent) != first->text(column::parent);
    });
    printer.section(
        "Branches", {first, end},
        {parent, shown(column::branch_step), key(column::steps), shown(column::diagnosis),
         shown(column::rescued).showing(rescued).explained(), shown(column::onset_step),
         shown(column::eval_loss).showing(held_out), shown(column::signs)});
    first = end;
  }
}

std::vector<Finding> branch_findings(const std::vector<Branching>& branchings) {
  constexpr size_t kMostExplained = 3;
  std::vector<Finding> findings;
  for (const Branching& from :
       std::span(branchings).first(std::min(branchings.size(), kMostExplained)))
    findings.push_back(finding_of(from));
  if (branchings.size() > kMostExplained) {
    findings.push_back(
        {sentence("The table of branches has those of {} too.",
                  counted(int64_t(branchings.size() - kMostExplained), "other parent")),
         ""});
  }
  return findings;
}

}  // namespace depthscope::compare
