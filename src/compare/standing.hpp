// Which rows of a table compete for its best value. A run that sees its future competes with none.
#pragma once

#include "compare/grouping.hpp"

namespace depthscope::compare {

// All that decides what is predicted. A file counts by its content.
std::string task_of(const RunSummary& run);

// Losses compete if their task, depth and number of steps are the same.
Standing loss_standing(const Group& group);

// Differences compete if their losses do, and if they are taken from the same baseline group.
Standing difference_standing(const Group& group, const Group& baseline);

// Depths compete if their task and numbers of steps are the same, and neither could go deeper.
Standing depth_standing(const Family& family, double upper_limit);

}  // namespace depthscope::compare
