// Ranges among an option's values: "0..4", "1e-4..1e-2" and "16..256x4".
#pragma once

#include <string>
#include <vector>

#include "options/option.hpp"

namespace depthscope::options {

// first, first × factor, first × factor², … while they are below `last`, and then `last`.
std::vector<double> geometric_range(double first, double last, double factor);

// The values that `item` stands for: itself, unless it is a range of a numeric domain. Whole
// numbers count up by one and others double, unless a factor follows an x. Both ends are included.
std::vector<std::string> range_items(const Domain& domain, const std::string& item,
                                     const std::string& origin);

}  // namespace depthscope::options
