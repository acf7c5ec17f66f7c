#include "options/run_options.hpp"

#include <algorithm>

#include "optim/catalogue.hpp"

namespace depthscope {

bool TrainOptions::optimizer_reads(std::string_view option) const {
  const auto reads = [&](const optim::Definition& definition) {
    return std::ranges::count(definition.options, option) > 0;
  };
  return steps > 0 && (reads(optim::for_block_matrices(optimizer)) ||
                       (train == Trained::all && reads(optim::for_other_parameters(optimizer))));
}

}  // namespace depthscope
