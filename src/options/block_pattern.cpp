#include "options/block_pattern.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <regex>

#include "base/error.hpp"
#include "base/names.hpp"

namespace depthscope::options {

BlockPattern::BlockPattern(const Stretches& once, const Stretches& repeated) {
  const auto merge = [](const Stretches& given, Stretches& merged) {
    for (const Stretch& stretch : given) {
      if (!merged.empty() && merged.back().has_it == stretch.has_it) {
        merged.back().blocks += stretch.blocks;
      } else if (stretch.blocks > 0) {
        merged.push_back(stretch);
      }
    }
  };
  merge(once, once_);
  merge(repeated, repeated_);
  if (repeated_.size() > 1) return;
  repeated_.front().blocks = 1;
  if (!once_.empty() && once_.back().has_it == repeated_.front().has_it) once_.pop_back();
}

BlockPattern BlockPattern::parse(std::string_view typed, const std::string& origin) {
  constexpr size_t kMostLetters = 1000;
  const std::string text = folded(typed);
  if (text == "all" || text == "none") return BlockPattern(text == "all");
  static const std::regex whole(
      R"((?:((?:(?:[1-9]\d{0,8})?[yn])+)\+)?((?:(?:[1-9]\d{0,8})?[yn])+))"),
      stretch(R"((\d*)([yn]))");
  const auto check_length = [&](const std::string& spelling) {
    if (spelling.size() <= kMostLetters) return;
    throw InputError(fmt::format("{} may have at most {} characters, with its counts of 1", origin,
                                 kMostLetters));
  };
  check_length(text);
  std::smatch parts;
  if (!std::regex_match(text, parts, whole)) {
    throw InputError(fmt::format("{} is '{}', but must be {}", origin, typed, kSyntax));
  }
  const auto read = [](const std::ssub_match& part) {
    Stretches stretches;
    for (std::sregex_iterator at(part.first, part.second, stretch), end; at != end; ++at) {
      stretches.push_back({at->length(1) > 0 ? std::stoll(at->str(1)) : 1, at->str(2) == "y"});
    }
    return stretches;
  };
  BlockPattern pattern(read(parts[1]), read(parts[2]));
  check_length(pattern.text());
  return pattern;
}

BlockPattern BlockPattern::from(int64_t first, int64_t gap) {
  if (gap == 0) return {{{first, false}}, {{1, true}}};
  const int64_t passed = first % gap;
  return {{{first, false}}, {{gap - 1 - passed, true}, {1, false}, {passed, true}}};
}

std::string BlockPattern::text() const {
  if (once_.empty() && repeated_.size() == 1) return repeated_.front().has_it ? "all" : "none";
  const auto spelt = [](const Stretches& stretches) {
    std::string text;
    for (const auto& [blocks, has_it] : stretches)
      text += fmt::format("{}{}", blocks, has_it ? 'y' : 'n');
    return text;
  };
  return spelt(once_) + (once_.empty() ? "" : "+") + spelt(repeated_);
}

bool BlockPattern::contains(int64_t block) const {
  for (const auto& [blocks, has_it] : once_) {
    if (block < blocks) return has_it;
    block -= blocks;
  }
  int64_t period = 0;
  for (const Stretch& stretch : repeated_) period += stretch.blocks;
  block %= std::max<int64_t>(period, 1);
  return std::ranges::find_if(repeated_,
                              [&](const Stretch& stretch) { return (block -= stretch.blocks) < 0; })
      ->has_it;
}

int64_t BlockPattern::first_with(bool answer, int64_t blocks) const {
  int64_t block = 0;
  for (const Stretches* stretches : {&once_, &repeated_}) {
    for (const Stretch& stretch : *stretches) {
      if (stretch.has_it == answer) return std::min(block, blocks);
      block += stretch.blocks;
    }
  }
  return blocks;
}

}  // namespace depthscope::options
