#include "model/branch.hpp"

#include <map>

namespace depthscope::model {

#define DEPTHSCOPE_DEFINITION(name) Branch name();
#include "model/branches.inc"
#undef DEPTHSCOPE_DEFINITION

const Branch& branch_named(std::string_view name) {
  static const std::map<std::string_view, Branch> branches{
#define DEPTHSCOPE_DEFINITION(name) {#name, name()},
#include "model/branches.inc"
#undef DEPTHSCOPE_DEFINITION
  };
  return branches.at(name);
}

}  // namespace depthscope::model
