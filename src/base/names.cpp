#include "base/names.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>

#include "base/error.hpp"

namespace depthscope {
namespace {

// Insertions, deletions, replacements and swaps of neighbours.
size_t edit_distance(const std::string& a, const std::string& b) {
  std::vector<std::vector<size_t>> cost(a.size() + 1, std::vector<size_t>(b.size() + 1));
  for (size_t i = 0; i <= a.size(); ++i) {
    for (size_t j = 0; j <= b.size(); ++j) {
      if (i == 0 || j == 0) {
        cost[i][j] = i + j;
        continue;
      }
      cost[i][j] = std::min({cost[i - 1][j] + 1, cost[i][j - 1] + 1,
                             cost[i - 1][j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1)});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) {
        cost[i][j] = std::min(cost[i][j], cost[i - 2][j - 2] + 1);
      }
    }
  }
  return cost[a.size()][b.size()];
}

std::string letters_of(std::string_view name) {
  std::string letters = folded(name);
  std::erase(letters, '-');
  return letters;
}

}  // namespace

std::string folded(std::string_view name) {
  std::string result(name);
  for (char& c : result) {
    c = c == '_' ? '-' : static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  }
  return result;
}

std::string_view look_up(std::string_view name, const Synonyms& synonyms) {
  const std::string word = " " + letters_of(name) + " ";
  for (const auto& [theirs, ours] : synonyms) {
    if ((" " + letters_of(theirs) + " ").find(word) != std::string::npos) return ours;
  }
  return {};
}

std::string did_you_mean(std::string_view name, const std::vector<std::string>& known,
                         const Synonyms& synonyms) {
  const std::string_view synonym = look_up(name, synonyms);
  const std::string typed = letters_of(synonym.empty() ? name : synonym);
  // A short word is a slip or two from many that have nothing to do with it.
  size_t best =
      1 + (typed.size() < 3 || !synonym.empty() ? 0 : std::min<size_t>(typed.size() / 7 + 1, 3));
  std::string suggestion;
  for (const std::string& candidate : known) {
    const std::string letters = letters_of(candidate);
    if (typed.size() > letters.size() + best || letters.size() > typed.size() + best) continue;
    const size_t distance = edit_distance(typed, letters);
    if (distance < best) {
      best = distance;
      suggestion = "; did you mean '" + candidate + "'?";
    }
  }
  return suggestion;
}

size_t one_of(std::string_view what, std::string_view name, const std::vector<std::string>& allowed,
              const Synonyms& synonyms) {
  const std::string typed = folded(name);
  for (size_t i = 0; i < allowed.size(); ++i) {
    if (folded(allowed[i]) == typed) return i;
  }
  throw InputError(fmt::format("{} is '{}', but must be one of {}{}", what, name,
                               fmt::join(allowed, ", "), did_you_mean(name, allowed, synonyms)));
}

std::string listed(const std::vector<std::string>& items) {
  if (items.size() == 1) return items.front();
  return fmt::format("{} and {}", fmt::join(items.begin(), items.end() - 1, ", "), items.back());
}

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(kSpace), text.size()));
  return text.substr(0, text.find_last_not_of(kSpace) + 1);
}

std::vector<std::string> comma_list(std::string_view text) {
  std::vector<std::string> items;
  size_t start = 0;
  int open = 0;
  for (size_t i = 0; i <= text.size(); ++i) {
    if (i == text.size() || (text[i] == ',' && open <= 0)) {
      items.emplace_back(trimmed(text.substr(start, i - start)));
      start = i + 1;
    } else {
      open += (text[i] == '(') - (text[i] == ')');
    }
  }
  return items;
}

void refuse_split_number(const std::vector<std::string>& items, std::string_view origin) {
  for (size_t i = 1; i < items.size(); ++i) {
    const std::string& item = items[i];
    if (item.size() < 2 || item[0] != '0' || item[1] < '0' || item[1] > '9') continue;
    if (item.find_first_not_of("0123456789.eE+-") != std::string::npos) continue;
    throw InputError(
        fmt::format("{} has '{},{}', but a comma separates the values of a list: write numbers as "
                    "in 10000 and 0.001, without commas or extra leading zeros",
                    origin, items[i - 1], item));
  }
}

}  // namespace depthscope
