// Numbers and counts as they stand in a sentence.
#pragma once

#include <fmt/format.h>

#include <cstdint>
#include <string>
#include <vector>

namespace depthscope {

// Three digits, with a short exponent: 0.0123, 4519, 7.1e-5. NaN is empty.
std::string brief(double value);

// A share with two digits: 0.052%, 3.7%, 64%, 390%, 41 times. NaN is empty.
std::string percent(double share);

// "1 run", "3 runs".
std::string counted(int64_t count, const std::string& noun);

std::string capitalised(std::string text);

// The parts that are not empty.
std::string joined(std::vector<std::string> parts, const char* separator = " ");

// Formats the values, with `brief` for those that are not whole.
template <class... Values>
std::string sentence(const char* format, const Values&... values) {
  [[maybe_unused]] const auto spelt = []<class Value>(const Value& value) {
    if constexpr (std::is_floating_point_v<Value>) {
      return brief(value);
    } else {
      return value;
    }
  };
  return fmt::format(fmt::runtime(format), spelt(values)...);
}

}  // namespace depthscope
