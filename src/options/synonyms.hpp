// What nanoGPT, fairseq, PyTorch and transformers call our options and their values. These names
// are never accepted, since their meanings differ in detail: they only lead to ours.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/names.hpp"

namespace depthscope::options {

struct ForeignNames {
  std::string_view theirs;  // parted by spaces
  std::string_view ours;
  std::string_view difference = {};  // sentences on where the meanings part
};
const std::vector<ForeignNames>& option_synonyms();

// What to do instead, where no single option of ours does the same.
const Synonyms& foreign_advice();

// The end of the message about an unknown flag or key: "; did you mean '--depth'?", or nothing.
std::string suggest_option(std::string_view typed, const std::vector<std::string>& known);

// For the values of all options together.
const Synonyms& value_synonyms();

}  // namespace depthscope::options
