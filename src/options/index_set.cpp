#include "options/index_set.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/error.hpp"
#include "base/names.hpp"
#include "options/range.hpp"

namespace depthscope::options {

IndexSet IndexSet::parse(std::string_view typed, const std::string& origin) {
  const Domain index{.type = Domain::Type::count, .most = 1e8, .word_for_zero = "first"};
  const std::vector<std::string> items = comma_list(typed);
  refuse_split_number(items, origin);
  IndexSet set;
  for (const std::string& item : items) {
    if (folded(item) == "last") {
      set.has_last = true;
      continue;
    }
    for (const std::string& one : range_items(index, item, origin)) {
      try {
        set.indices.insert(std::get<int64_t>(value_of(index, canonical(index, one, origin))));
      } catch (const InputError&) {
        throw InputError(fmt::format("{} has '{}', but takes {}", origin, one,
                                     allowed_values({Domain::Type::indices})));
      }
    }
    if (set.indices.size() > kMostIndices) {
      throw InputError(fmt::format("{} may list at most {} numbers", origin, kMostIndices));
    }
  }
  return set;
}

std::string IndexSet::text() const {
  std::vector<std::string> items;
  for (const int64_t first : indices) {
    if (indices.contains(first - 1)) continue;
    int64_t last = first;
    while (indices.contains(last + 1)) ++last;
    items.push_back(last > first ? fmt::format("{}..{}", first, last) : std::to_string(first));
  }
  if (has_last) items.emplace_back("last");
  return fmt::to_string(fmt::join(items, ","));
}

std::set<int64_t> IndexSet::up_to(int64_t last) const {
  std::set<int64_t> members(indices.begin(), indices.upper_bound(last));
  if (has_last) members.insert(last);
  return members;
}

}  // namespace depthscope::options
