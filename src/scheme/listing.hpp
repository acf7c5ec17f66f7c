// The catalogue as text, with its constants worked out for a network.
#pragma once

#include <string>
#include <string_view>

#include "scheme/context.hpp"

namespace depthscope::scheme {

std::string list_builtins(const Context& context);

// TOML that defines a copy of the scheme, named "my-NAME". Throws InputError for an unknown name.
std::string pasteable_builtin(std::string_view name, const Context& context);

}  // namespace depthscope::scheme
