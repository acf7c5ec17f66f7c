#include "options/range.hpp"

#include <fmt/format.h>

#include <cmath>

#include "base/error.hpp"
#include "base/names.hpp"
#include "options/grid.hpp"

namespace depthscope::options {

std::vector<double> geometric_range(double first, double last, double factor) {
  std::vector<double> values;
  for (double value = first; value < last;) {
    values.push_back(value);
    // Twelve digits make 1e-4 × 3 the run that 3e-4 is.
    value = std::stod(fmt::format("{:.12g}", value * factor));
  }
  values.push_back(last);
  return values;
}

std::vector<std::string> range_items(const Domain& domain, const std::string& item,
                                     const std::string& origin) {
  const size_t dots = item.find("..");
  const bool whole = domain.type == Domain::Type::count;
  if (dots == std::string::npos || !(whole || domain.type == Domain::Type::number)) return {item};

  const auto number = [&](const Domain& allowed, const char* part, const std::string& text) {
    const std::string place = fmt::format("{} {}: its {}", origin, item, part);
    return std::strtod(canonical(allowed, trimmed(text), place).c_str(), nullptr);
  };
  const auto refuse = [&](const std::string& why) {
    throw InputError(fmt::format("{} is '{}', but {}", origin, item, why));
  };
  if (item.find("...") != std::string::npos) refuse("a range has two dots, as in 0..4");
  const std::string rest = item.substr(dots + 2);
  const size_t times = rest.find_first_of("xX");
  const bool has_factor = times != std::string::npos, counts_up = whole && !has_factor;
  const double first = number(domain, "start", item.substr(0, dots));
  const double last = number(domain, "end", rest.substr(0, times));
  const double factor =
      has_factor ? number({Domain::Type::number, 1.01, 1e6}, "factor", rest.substr(times + 1)) : 2;
  if (first > last) refuse("a range must start with its lower end");
  if (!counts_up && !std::isnormal(first))
    refuse("this range grows by multiplying, so it must start above 0");
  if (counts_up && last - first >= kMaxRuns) {
    refuse(fmt::format("a range may have at most {} values", kMaxRuns));
  }

  std::vector<double> values;
  if (counts_up) {
    for (int64_t i = 0; double(i) <= last - first; ++i) values.push_back(first + double(i));
  } else {
    values = geometric_range(first, last, factor);
  }
  std::vector<std::string> items;
  items.reserve(values.size());
  for (const double value : values)
    items.push_back(fmt::to_string(whole ? std::round(value) : value));
  return items;
}

}  // namespace depthscope::options
