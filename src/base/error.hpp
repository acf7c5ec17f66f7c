#pragma once

#include <stdexcept>

namespace depthscope {

// Bad options or input: exit code 2. The message names the option, file or line.
class InputError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// A run can no longer read the data that it began with. The message names the file.
class DataLost : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace depthscope
