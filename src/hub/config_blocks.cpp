// Which blocks have a window, RoPE, experts or another mixer. Here a stack is a string with a 'y'
// or an 'n' for each block.
#include <fmt/format.h>

#include "hub/config_reader.hpp"

namespace depthscope::hub {
namespace {

constexpr double kMostListedBlocks = 10'000;

std::string with_counts(std::string_view blocks) {
  std::string text;
  while (!blocks.empty()) {
    const size_t count = std::min(blocks.find_first_not_of(blocks[0]), blocks.size());
    text += fmt::format("{}{}", count, blocks[0]);
    blocks.remove_prefix(count);
  }
  return text;
}

// The shortest pattern that begins with these blocks, so that it suits a greater --depth too.
std::string pattern_of(std::string_view blocks) {
  size_t best_start = 0, best_period = blocks.size();
  for (size_t period = 1; period < best_start + best_period; ++period) {
    size_t start = blocks.size() - period;
    while (start > 0 && blocks[start - 1] == blocks[start - 1 + period]) --start;
    if (start + period < best_start + best_period)
      std::tie(best_start, best_period) = std::pair(start, period);
  }
  return with_counts(blocks.substr(0, best_start)) + (best_start > 0 ? "+" : "") +
         with_counts(blocks.substr(best_start, best_period));
}

}  // namespace

// Block l has the window if l ≥ window_from and full_attention_every does not divide l + 1.
bool ConfigReader::read_regular_windows(const std::string& blocks, const std::string& key) {
  const size_t from = std::min(blocks.find('y'), blocks.size()), every = blocks.find('n', from) + 1;
  for (const char* option : {"window_from", "full_attention_every"}) config_.options.erase(option);
  for (size_t block = from; block < blocks.size(); ++block) {
    if ((blocks[block] == 'y') != (every == 0 || (block + 1) % every != 0)) return false;
  }
  set("window_from", from, key);
  set("full_attention_every", every, key);
  if (from == blocks.size()) config_.options.erase("window");
  return true;
}

// An interval gives the pattern, a list with an entry for each block replaces it, and a list of
// blocks makes exceptions.
void ConfigReader::read_pattern(const std::string& option) {
  const auto depth = size_t(size_of("num_hidden_layers"));
  std::string usual(size_t(std::min(double(depth), kMostListedBlocks)), 'y'), blocks, listed_by;
  for (const char* kind : {"every", "values", "except"}) {
    for (const auto& item : family_["keys"].items()) {
      const std::string& key = item.key();
      const Json &rule = item.value(), value = value_of(key);
      if (value.is_null() || rule.value("blocks", "") != option || !rule.contains(kind)) continue;
      if (rule.contains("every")) {
        const auto interval = size_t(size_of(key));
        if (interval < 1 || value != interval) refuse(key, value, "must be a whole number above 0");
        const char nth = rule["every"] == true ? 'y' : 'n', other = nth == 'y' ? 'n' : 'y';
        for (size_t block = 0; block < usual.size(); ++block)
          usual[block] = (block + 1) % interval == 0 ? nth : other;
        set(option,
            interval > 1 ? fmt::format("{}{}{}", interval - 1, other, nth) : std::string{nth}, key);
        continue;
      }
      if (!value.is_array()) refuse(key, value, "must be a list");
      if (depth > usual.size())
        refuse(key, value, fmt::format("such a list may describe at most {} blocks", usual.size()));
      if (rule.contains("values") && value.size() != depth)
        refuse(key, value, "must have one entry per block");
      if (blocks.empty()) blocks = usual;
      for (size_t i = 0; i < value.size(); ++i) {
        if (rule.contains("values")) {
          blocks[i] = translated(key, rule["values"], value[i]) == true ? 'y' : 'n';
        } else if (!value[i].is_number_unsigned()) {
          refuse(key, value, "must list the numbers of blocks");
        } else if (value[i] < depth) {
          blocks[value[i].get<size_t>()] = 'n';
        }
      }
      listed_by = key;
    }
  }
  if (blocks.empty() || (option == "window_blocks" && read_regular_windows(blocks, listed_by)))
    return;
  if (blocks != usual || !config_.options.contains(option))
    set(option, pattern_of(blocks), listed_by);
}

void ConfigReader::read_patterns() {
  for (const char* option : {"window_blocks", "rope_blocks", "mixer_blocks", "expert_blocks"})
    read_pattern(option);
  if (!rule_of("use_sliding_window").is_null() && !is_on("use_sliding_window")) {
    config_.options.erase("window");
  }
  if (config_.options.contains("window")) return;
  for (const char* option :
       {"window_from", "full_attention_every", "window_blocks", "window_rope_base"})
    config_.options.erase(option);
}

}  // namespace depthscope::hub
