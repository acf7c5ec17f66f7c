#pragma once

#include <string>

namespace depthscope::report {

// Three digits, with a short exponent: 0.0123, 4519, 7.1e-5. NaN is empty.
std::string brief(double value);

// A share with two digits: 0.052%, 3.7%, 64%, 390%, 41 times. NaN is empty.
std::string percent(double share);

}  // namespace depthscope::report
