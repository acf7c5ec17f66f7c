#pragma once

#include <cstdint>
#include <string>

namespace depthscope::report {

// Three digits, with a short exponent: 0.0123, 4519, 7.1e-5. NaN is empty.
std::string brief(double value);

// A share with two digits: 0.052%, 3.7%, 64%, 390%, 41 times. NaN is empty.
std::string percent(double share);

// "1 run", "3 runs".
std::string counted(int64_t count, const std::string& noun);

std::string capitalised(std::string text);

}  // namespace depthscope::report
