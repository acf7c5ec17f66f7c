// Writes a definition as TOML.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "scheme/definition.hpp"
#include "scheme/lexer.hpp"
#include "scheme/place.hpp"

namespace depthscope::scheme {
namespace {

constexpr size_t kColumns = 100;

// Long prose is folded by a backslash at each line's end, which TOML drops with the line break.
std::string prose(std::string_view key, std::string_view text) {
  if (text.empty()) return "";
  const std::string one_line = toml_string(text);
  if (key.size() + 3 + one_line.size() <= kColumns || text[0] == ' ') {
    return fmt::format("{} = {}\n", key, one_line);
  }
  std::string result = fmt::format("{} = \"\"\"\\\n  ", key);
  size_t column = 2;
  for (size_t at = 1; at + 1 < one_line.size();) {
    const size_t next_word =
        std::min(one_line.find_first_not_of(' ', one_line.find(' ', at)), one_line.size() - 1);
    if (column > 2 && column + (next_word - at) + 3 > kColumns) {
      result += "\\\n  ";
      column = 2;
    }
    result.append(one_line, at, next_word - at);
    column += next_word - at;
    at = next_word;
  }
  return result + "\"\"\"\n";
}

std::string as_key(const std::string& name) {
  std::string word = name;
  std::ranges::replace(word, '-', '_');
  return is_identifier(word) ? name : toml_string(name);
}

// One inline table if that fits a line, else a dotted key for each of the "key = value" entries.
std::string table(std::string_view key, const std::vector<std::string>& entries, size_t columns) {
  if (entries.empty()) return "";
  std::string text = fmt::format("{} = {{ {} }}\n", key, fmt::join(entries, ", "));
  if (text.size() <= columns) return text;
  text.clear();
  for (const std::string& entry : entries) text += fmt::format("{}.{}\n", key, entry);
  return text;
}

std::string learned_text(const LearnedDefinition& learned, std::string (*spell)(const Formula&)) {
  std::vector<std::string> sizes;
  std::ranges::transform(learned.sizes, std::back_inserter(sizes), spell);
  std::string text = !sizes.empty()   ? fmt::format("{{ shape = [{}]", fmt::join(sizes, ", "))
                     : learned.vector ? R"({ shape = "vector")"
                                      : R"({ shape = "scalar")";
  for (const char* key : {"init", "gain", "std", "lr_scale"}) {
    const auto found = learned.formulas.find(key);
    if (found != learned.formulas.end())
      text += fmt::format(", {} = {}", key, spell(found->second));
  }
  return text + (learned.shared ? R"(, per = "block" })" : " }");
}

// All that changes a result. `spell` gives a formula's text as it is to be written.
std::string rule_text(const Definition& definition, std::string (*spell)(const Formula&),
                      size_t columns) {
  std::string text;
  const auto line = [&](std::string_view key, const std::string& value) {
    text += fmt::format("{} = {}\n", key, value);
  };
  const auto formula_line = [&](const std::string& key) {
    const auto found = definition.formulas.find(key);
    if (found != definition.formulas.end()) line(key, spell(found->second));
  };
  if (!definition.base.empty()) line("base", toml_string(definition.base));

  std::vector<std::string> entries;
  entries.reserve(definition.let.size());
  for (const auto& [name, formula] : definition.let) {
    entries.push_back(fmt::format("{} = {}", as_key(name), spell(formula)));
  }
  text += table("let", entries, columns);

  for (const auto& [name, learned] : definition.learn) {
    line("learn." + as_key(name), learned_text(learned, spell));
  }
  if (definition.streams) {
    entries.clear();
    for (const std::string& name : *definition.streams) entries.push_back(toml_string(name));
    line("streams", fmt::format("[{}]", fmt::join(entries, ", ")));
  }
  for (const char* key : {"stream_count", "update", "final", "observe", "inner_norm"})
    formula_line(key);

  std::vector<std::string_view> matrices(kMatrixNames.begin(), kMatrixNames.end());
  matrices.emplace_back("embedding");
  for (const std::string_view key : {"gain", "std", "matrix_lr_scale"}) {
    entries.clear();
    for (const std::string_view matrix : matrices) {
      const auto found = definition.formulas.find(fmt::format("{}.{}", key, matrix));
      if (found == definition.formulas.end()) continue;
      entries.push_back(fmt::format("{} = {}", matrix, spell(found->second)));
    }
    text += table(key, entries, columns);
  }
  for (const char* key : {"lr_scale", "adam_eps_scale"}) formula_line(key);
  for (const auto& [key, value] : definition.options) line(key, toml_string(value));
  return text;
}

// A formula of several lines keeps them, in a multi-line string.
std::string as_typed(const Formula& formula) {
  if (formula.text.find('\n') == std::string::npos) return toml_string(formula.text);
  std::string text = R"(""")";
  for (size_t begin = 0; begin <= formula.text.size();) {
    const size_t end = std::min(formula.text.find('\n', begin), formula.text.size());
    const std::string line = toml_string(formula.text.substr(begin, end - begin));
    text += '\n' + line.substr(1, line.size() - 2);
    begin = end + 1;
  }
  return text + R"(""")";
}

std::string without_spacing(const Formula& formula) {
  std::string text = formula.text;
  std::erase_if(text, [](char c) { return c == ' ' || c == '\t' || c == '\r' || c == '\n'; });
  return toml_string(text);
}

}  // namespace

// Written here, not by toml++: a fingerprint must not change with that library's version.
std::string toml_string(std::string_view text) {
  std::string result = "\"";
  for (const char c : text) {
    if (c == '"' || c == '\\') {
      result += {'\\', c};
    } else if (c == '\n') {
      result += "\\n";
    } else if (static_cast<unsigned char>(c) < ' ' || c == '\x7f') {
      result += fmt::format("\\u{:04X}", static_cast<int>(c));
    } else {
      result += c;
    }
  }
  return result + '"';
}

std::string to_toml(const Definition& definition) {
  return fmt::format("[define.{}]\n", as_key(definition.name)) +
         prose("description", definition.description) + prose("source", definition.source) +
         rule_text(definition, as_typed, kColumns);
}

std::string fingerprint(const Definition& definition) {
  return rule_text(definition, without_spacing, 0);
}

}  // namespace depthscope::scheme
