// Makes the settings of runs comparable. The result depends on which runs there are, and not on
// the commands that made them or their order.
#pragma once

#include <string>
#include <vector>

#include "compare/run_summary.hpp"

namespace depthscope::compare {

// A data file counts by its content, under the first of the names that it had.
void unify_data_names(std::vector<RunSummary>& runs);

// Where two definitions share a name, the runs' `scheme` becomes that name with a hash.
void tell_definitions_apart(std::vector<RunSummary>& runs);

// With "--ffn 256 --width 32,64", 256 is the default of one run, which still belongs with the
// other. So a default joins a run's setting if its peers chose that value, and none of them
// followed the default to another value.
void adopt_chosen_defaults(std::vector<RunSummary>& runs);

}  // namespace depthscope::compare
