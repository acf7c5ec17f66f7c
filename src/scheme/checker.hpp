// Resolves a formula's names, and tells its numbers from its streams.
#pragma once

#include <string_view>

#include "scheme/program.hpp"

namespace depthscope::scheme {

enum class Role {
  constant,  // a number
  setting,   // a number that does not read t: gains, sizes, multipliers
  start,     // the same, but for each entry (j, k) of a learned value
  update,    // streams to streams, through f
  final,     // streams to one stream
  observe,   // the same, without parameters
};

// `program` has its names, and has checked the constants that `syntax` mentions.
Checked check(Syntax syntax, Role role, const Program& program);

// Whether a definition cannot use `name`. Its own names shadow the variables and the functions.
bool is_reserved(std::string_view name);

}  // namespace depthscope::scheme
