// A row for each parent, followed by one for each of its branches.
#include "compare/tables/tables.hpp"

namespace depthscope::compare {

Table branch_table(const std::vector<Branching>& branchings) {
  Table table;
  for (const Branching& from : branchings) {
    const auto add = [&](const Branching::Branch& one, bool is_parent) {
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
    for (const Branching::Branch& branch : from.branches) add(branch, false);
  }
  return table;
}

}  // namespace depthscope::compare
