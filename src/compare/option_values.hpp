// Any option or constant as an axis of a comparison.
#pragma once

#include <optional>
#include <string>

#include "compare/run_summary.hpp"

namespace depthscope::compare {

// The key in a Setting of what the user typed: "QK-norm" gives "qk_norm", and "alpha" "set.alpha"
// if some run's scheme has that constant. None if it is neither.
std::optional<std::string> setting_key(const std::string& typed,
                                       const std::vector<RunSummary>& runs);

// The same for --against. Throws an InputError unless its values are numbers.
std::string numeric_key(const std::string& typed, const std::vector<RunSummary>& runs);

// As given, or else the default that the run used. Empty where it has no value of its own.
std::string option_value(const RunSummary& run, const std::string& option);

// Also a default that follows from other options, or a constant's formula.
std::string value_in_effect(const RunSummary& run, const std::string& option);

// That value as a number; none if it is not one.
double option_number(const RunSummary& run, const std::string& option);

}  // namespace depthscope::compare
