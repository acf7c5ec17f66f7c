#pragma once

#include <string>

namespace depthscope::report {

// Three digits, with a short exponent: 0.0123, 4519, 7.1e-5. NaN is empty.
std::string brief(double value);

}  // namespace depthscope::report
