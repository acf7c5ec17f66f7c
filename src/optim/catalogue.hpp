// Every optimiser that has a file in definitions/.
#pragma once

#include "optim/optimizer.hpp"

namespace depthscope::optim {

const std::vector<Definition>& catalogue();

// Under `--optimizer name`, the one that moves the blocks' matrices, and the one that moves the
// rest.
const Definition& for_block_matrices(std::string_view name);
const Definition& for_other_parameters(std::string_view name);

}  // namespace depthscope::optim
