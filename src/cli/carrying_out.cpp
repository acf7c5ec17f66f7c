#include "cli/carrying_out.hpp"

#include <algorithm>
#include <cctype>
#include <iostream>

#include "base/utf8.hpp"
#include "study/signals.hpp"

namespace depthscope::cli {
namespace {

constexpr size_t kLongestWord = 1000;

// As a POSIX shell reads it back. A list of thousands is left out: each of its runs would hold it.
// So is a file name that is not UTF-8, which an attribute cannot hold.
std::string shell_word(const std::string& word) {
  if (word.size() > kLongestWord || !is_utf8(word)) return "...";
  const auto is_plain = [](unsigned char c) {
    return std::isalnum(c) != 0 || std::string_view("-_.,/=+:").find(c) != std::string_view::npos;
  };
  if (!word.empty() && std::all_of(word.begin(), word.end(), is_plain)) return word;
  std::string text = "'";
  for (const char c : word) text += c == '\'' ? "'\\''" : std::string(1, c);
  return text + "'";
}

}  // namespace

std::string command_line(const std::string& name, const std::vector<std::string>& args) {
  std::string line = "depthscope " + name;
  for (const std::string& arg : args) line += " " + shell_word(arg);
  return line;
}

int report_interruption(const std::string& how_far, bool saved_work,
                        const study::Settings& settings) {
  std::cerr << "depthscope: interrupted, " << how_far << "; repeat the same command to resume\n";
  if (saved_work || !settings.require_progress) return 128 + study::stop_signal();
  std::cerr << "depthscope: nothing new was saved. Allow enough time for a whole probe, or for at "
               "least one training step\n";
  return 1;
}

}  // namespace depthscope::cli
