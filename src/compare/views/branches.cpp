// The table `branches`, for people: a section for each parent.
#include <algorithm>
#include <cmath>

#include "compare/views/views.hpp"

namespace depthscope::compare {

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

}  // namespace depthscope::compare
