// Which branches rescue their parent.
#include <algorithm>
#include <cmath>

#include "base/brief.hpp"
#include "compare/answer/answer.hpp"

namespace depthscope::compare {
namespace {

bool has_one_step(const Branching& from) {
  return std::ranges::all_of(from.branches, [&](const Branching::Branch& one) {
    return one.run->number("at") == from.branches.front().run->number("at");
  });
}

Finding finding_of(const Branching& from) {
  std::vector<const RunSummary*> runs;
  runs.reserve(from.branches.size());
  for (const Branching::Branch& branch : from.branches) runs.push_back(branch.run);
  std::ranges::stable_sort(runs, {}, [](const RunSummary* run) {
    return std::isnan(run->eval_loss) ? HUGE_VAL : run->eval_loss;
  });
  const bool has_failed = from.parent != nullptr && from.parent->diagnosis.is_failure();
  const bool start_together = has_one_step(from);
  const auto is_well = [&](const RunSummary* run) {
    return has_failed ? is_rescued(from, *run) == 1 : run->healthy();
  };
  const auto is_acquired = [](const diagnosis::Sign& sign) { return sign.step > 0; };
  std::vector<std::string> well, failing, open, warned;
  for (const RunSummary* run : runs) {
    const std::string name =
        changes_of(*run) + (start_together ? "" : sentence(" from step {}", run->number("at")));
    (is_well(run) ? well : run->diagnosis.is_failure() ? failing : open).push_back(name);
    if (is_well(run) && std::ranges::any_of(run->diagnosis.signs, is_acquired))
      warned.push_back(name);
  }
  const auto best = std::ranges::find_if(runs, is_well);
  const auto about = [](const char* text, const std::vector<std::string>& names) {
    constexpr size_t kMostNamed = 4;
    std::vector<std::string> named(names.begin(),
                                   names.begin() + std::min(names.size(), kMostNamed));
    if (names.size() > kMostNamed) named.push_back(sentence("{} more", names.size() - kMostNamed));
    return names.empty() ? "" : sentence(text, joined(named, "; "));
  };
  const std::string since =
      start_together ? sentence(" from step {}", runs.front()->number("at")) : "";
  const std::string which = runs.size() == 1 ? "The branch"
                            : well.empty()
                                ? sentence("None of the {} branches", runs.size())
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

void add_branches(const Evidence& study, Findings& findings) {
  const std::vector<Branching>& branchings = study.branchings;
  constexpr size_t kMostExplained = 3;
  for (const Branching& from :
       std::span(branchings).first(std::min(branchings.size(), kMostExplained)))
    findings.push_back(finding_of(from));
  if (branchings.size() > kMostExplained) {
    findings.push_back(
        {sentence("The table of branches has those of {} too.",
                  counted(int64_t(branchings.size() - kMostExplained), "other parent")),
         ""});
  }
}

}  // namespace depthscope::compare
