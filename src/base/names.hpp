// Names as people type them.
#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace depthscope {

// Lower case with '-' for '_': "Pre_LN" gives "pre-ln".
std::string folded(std::string_view name);

// Other people's names for something, parted by spaces, and ours.
using Synonyms = std::vector<std::pair<std::string_view, std::string_view>>;

// What `name` stands for in `synonyms`, or nothing. Case, '-' and '_' make no difference.
std::string_view look_up(std::string_view name, const Synonyms& synonyms);

// "; did you mean 'x'?" for the one of `known` that `name` is a synonym or a slip of, or nothing.
std::string did_you_mean(std::string_view name, const std::vector<std::string>& known,
                         const Synonyms& synonyms = {});

// The index in `allowed` of `name`, folded. Else an InputError that names `what` and all three.
size_t one_of(std::string_view what, std::string_view name, const std::vector<std::string>& allowed,
              const Synonyms& synonyms = {});

// "a", "a and b", "a, b and c". There must be an item.
std::string listed(const std::vector<std::string>& items);

// Without the white space around it.
std::string_view trimmed(std::string_view text);

// "a, min(b, c)" gives "a" and "min(b, c)": commas inside parentheses do not split.
std::vector<std::string> comma_list(std::string_view text);

// Throws an InputError that starts with `origin` if a comma has split a number: "10,000", "0,001".
void refuse_split_number(const std::vector<std::string>& items, std::string_view origin);

}  // namespace depthscope
