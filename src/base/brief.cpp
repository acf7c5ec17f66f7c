#include "base/brief.hpp"

#include <fmt/ranges.h>

#include <cctype>
#include <cmath>

namespace depthscope {

std::string brief(double value) {
  if (std::isnan(value)) return "";
  if (std::abs(value) >= 999.5 && std::abs(value) < 1e7) return fmt::format("{:.0f}", value);
  std::string text = std::abs(value) < 1e-3 && value != 0 ? fmt::format("{:.2e}", value)
                                                          : fmt::format("{:.3g}", value);
  const size_t e = text.find('e');
  if (e == std::string::npos) return text;
  return fmt::format("{}e{}", std::stod(text.substr(0, e)), std::stoi(text.substr(e + 1)));
}

std::string percent(double share) {
  if (std::isnan(share)) return "";
  const auto two_digits = [](double x) { return std::stod(fmt::format("{:.1e}", x)); };
  if (share >= 10) return brief(two_digits(share)) + " times";
  const double value = 100 * share;
  return brief(value >= 10 ? std::round(value) : two_digits(value)) + "%";
}

std::string counted(int64_t count, const std::string& noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string joined(std::vector<std::string> parts, const char* separator) {
  std::erase(parts, "");
  return fmt::to_string(fmt::join(parts, separator));
}

std::string capitalised(std::string text) {
  text[0] = static_cast<char>(std::toupper(text[0]));
  return text;
}

}  // namespace depthscope
