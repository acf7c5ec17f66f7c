#include "optim/catalogue.hpp"

#include <stdexcept>

namespace depthscope::optim {

#define DEPTHSCOPE_DEFINITION(name) Definition name();
#include "optim/definitions.inc"
#undef DEPTHSCOPE_DEFINITION

const std::vector<Definition>& catalogue() {
  static const std::vector<Definition> definitions{
#define DEPTHSCOPE_DEFINITION(name) name(),
#include "optim/definitions.inc"
#undef DEPTHSCOPE_DEFINITION
  };
  return definitions;
}

const Definition& for_block_matrices(std::string_view name) {
  for (const Definition& definition : catalogue()) {
    if (definition.name == name) return definition;
  }
  throw std::logic_error("there is no optimiser '" + std::string(name) + "'");
}

const Definition& for_other_parameters(std::string_view name) {
  const Definition& own = for_block_matrices(name);
  return own.for_other_parameters.empty() ? own : for_block_matrices(own.for_other_parameters);
}

}  // namespace depthscope::optim
