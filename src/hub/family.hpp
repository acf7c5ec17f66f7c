// The descriptions in families/: how a kind of model spells its options and names its tensors.
#pragma once

#include <string>
#include <vector>

#include "hub/json_file.hpp"

namespace depthscope::hub {

// As a config's model_type has them.
std::vector<std::string> family_names();

// The family that knows most of the keys of this config, and whose name is most like its type.
std::string nearest_family(const Json& config);

// With all that it inherits from its base. `name` is one of family_names().
Json family(const std::string& name);

}  // namespace depthscope::hub
