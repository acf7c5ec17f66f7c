// What each further depth has gained.
#include "compare/gains.hpp"

#include <cmath>

#include "compare/tables/tables.hpp"

namespace depthscope::compare {

Table gain_table(const std::vector<Group>& groups) {
  const RowHeads head(groups);
  Table table;
  for (const Ladder& ladder : ladders_of(groups)) {
    const Group* before = nullptr;
    for (const Group* group : ladder) {
      const EqualSize equal = at_equal_size(*group, groups);
      const Estimate blocks = arithmetic_mean(group->values(&RunSummary::blocks_that_matter));
      if (ladder.size() == 1 && std::isnan(equal.depth) && blocks.count == 0) continue;
      table.push_back(
          head(*group)
              .add(column::runs, std::ssize(group->runs))
              .add(column::parameters, group->first().number(column::parameters.name))
              .add_flag(column::classifies, group->first().classifies())
              .add(column::edge, group->edge)
              .add_mean(column::eval_loss, group->values(&RunSummary::eval_loss))
              .add_mean(column::eval_accuracy, group->values(&RunSummary::eval_accuracy))
              .add(column::from_depth, before != nullptr ? double(before->first().depth) : kNone)
              .add(column::gain_per_doubling,
                   before != nullptr ? gain_per_doubling(*before, *group) : Estimate())
              .add(column::equal_size_depth, equal.depth)
              .add(column::equal_size_gain, equal.gain)
              .add(column::blocks_that_matter, blocks));
      before = group;
    }
  }
  return table;
}

}  // namespace depthscope::compare
