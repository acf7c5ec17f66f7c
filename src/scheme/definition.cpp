// Reads [define.NAME] tables.
#include "scheme/definition.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <toml++/toml.h>

#include <algorithm>
#include <set>

#include "base/error.hpp"
#include "base/names.hpp"
#include "scheme/place.hpp"

namespace depthscope::scheme {
namespace {

using Names = std::vector<std::string>;

const Names kFormulaKeys{"update",     "final",    "observe",       "stream_count",
                         "inner_norm", "lr_scale", "adam_eps_scale"};
const Names kOptionKeys{"norm", "activation", "positions", "qk_norm", "dropout", "bias"};
const Names kOtherKeys{"base", "description", "source",         "let", "learn", "streams",
                       "gain", "std",         "matrix_lr_scale"};
constexpr size_t kMaxSchemeNameLength = 64;

// A TOML value that knows its file and dotted key.
struct Entry {
  const toml::node& node;
  const std::string& file;
  std::string path;
  std::string key;  // the last part of the path

  std::string origin() const { return fmt::format("{}:{}", file, node.source().begin.line); }

  [[noreturn]] void refuse(std::string_view cause) const {
    throw InputError(fmt::format("{}: {}: {}", origin(), path, cause));
  }

  std::vector<Entry> children(std::string_view example) const {
    const toml::table* table = node.as_table();
    if (table == nullptr) refuse(fmt::format("must be a table, such as {}", example));
    std::vector<Entry> entries;
    for (const auto& [name, child] : *table) {
      entries.push_back({child, file, fmt::format("{}.{}", path, name.str()), std::string(name)});
    }
    return entries;
  }

  // The children, each with its key spelt as in `known`.
  std::vector<Entry> fields(const Names& known, std::string_view example) const {
    std::vector<Entry> entries = children(example);
    std::set<std::string> seen;
    for (Entry& entry : entries) {
      entry.key = entry.one_of(known, entry.key, "key");
      if (!seen.insert(entry.key).second) entry.refuse("is given twice");
    }
    return entries;
  }

  std::string one_of(const Names& known, const std::string& typed, std::string_view what) const {
    for (const std::string& name : known) {
      if (folded(name) == folded(typed)) return name;
    }
    const std::string suggestion = did_you_mean(typed, known);
    refuse(fmt::format(
        "unknown {} '{}'{}", what, typed,
        suggestion.empty() ? fmt::format("; use one of {}", fmt::join(known, ", ")) : suggestion));
  }

  std::string text() const {
    if (!node.is_string()) refuse("must be a string in quotes");
    return node.as_string()->get();
  }

  // A string, a number, or a boolean spelt as given.
  std::string scalar(const char* yes, const char* no) const {
    if (node.is_boolean()) return node.as_boolean()->get() ? yes : no;
    if (node.is_integer()) return fmt::to_string(node.as_integer()->get());
    if (node.is_floating_point()) return fmt::to_string(node.as_floating_point()->get());
    if (!node.is_string()) refuse("must be one string or number");
    return text();
  }

  Formula formula() const { return {scalar("1", "0"), origin()}; }
};

void read_shape(const Entry& field, LearnedDefinition& learned) {
  const toml::array* sizes = field.node.as_array();
  if (sizes == nullptr) {
    const std::string word = field.node.value_or("");
    const Names words{"scalar", "vector"};
    if (std::ranges::count(words, folded(word)) == 0 && did_you_mean(word, words).empty()) {
      field.refuse(R"(must be "scalar", "vector" or a list of sizes, such as ["n", "d"])");
    }
    learned.vector = field.one_of(words, word, "shape") == "vector";
    return;
  }
  if (sizes->empty() || sizes->size() > 3) field.refuse("must have one, two or three sizes");
  for (const toml::node& size : *sizes) {
    learned.sizes.push_back(Entry{size, field.file, field.path, field.key}.formula());
  }
}

LearnedDefinition read_learned(const Entry& entry) {
  LearnedDefinition learned;
  learned.origin = entry.origin();
  for (const Entry& field : entry.fields({"init", "shape", "per", "gain", "std", "lr_scale"},
                                         R"({ shape = "vector", init = "0.1" })")) {
    if (field.key == "shape") {
      read_shape(field, learned);
    } else if (field.key == "per") {
      learned.shared = field.one_of({"sublayer", "block"}, field.text(), "value") == "block";
    } else {
      learned.formulas[field.key] = field.formula();
    }
  }
  if (learned.formulas.size() == learned.formulas.count("lr_scale")) {
    entry.refuse(
        "needs `init` for a fixed initial value, or `gain` or `std` for a random initialisation");
  }
  if (learned.formulas.contains("gain") && learned.sizes.size() < 2) {
    entry.refuse(
        "`gain` scales a matrix that is initialised by --init; for a vector or a scalar, use "
        "`std`");
  }
  return learned;
}

Names read_streams(const Entry& entry) {
  if (entry.node.is_number())
    entry.refuse("must be a list of names; to make x several parallel streams, set stream_count");
  const toml::array* array = entry.node.as_array();
  if (array == nullptr) return {entry.text()};
  Names names;
  for (const toml::node& item : *array) {
    names.push_back(Entry{item, entry.file, entry.path, entry.key}.text());
  }
  return names;
}

void read_field(const Entry& field, Definition& definition) {
  const std::string& key = field.key;
  if (key == "base") {
    definition.base = folded(field.text());
  } else if (key == "description") {
    definition.description = field.text();
  } else if (key == "source") {
    definition.source = field.text();
  } else if (key == "streams") {
    definition.streams = read_streams(field);
  } else if (key == "let") {
    for (const Entry& constant : field.children(R"({ alpha = "2*N" })")) {
      definition.let[constant.key] = constant.formula();
    }
  } else if (key == "learn") {
    for (const Entry& learned : field.children(R"({ g = { init = "0.1" } })")) {
      definition.learn[learned.key] = read_learned(learned);
    }
  } else if (key == "gain" || key == "std" || key == "matrix_lr_scale") {
    Names matrices(kMatrixNames.begin(), kMatrixNames.end());
    if (key == "gain") matrices.emplace_back("embedding");
    for (const Entry& matrix : field.fields(matrices, R"({ v = "0.1", o = "0.1" })")) {
      definition.formulas[key + "." + matrix.key] = matrix.formula();
    }
  } else if (std::ranges::count(kOptionKeys, key) != 0) {
    definition.options[key] = field.scalar("on", "off");
  } else {
    definition.formulas[key] = field.formula();
  }
}

Definition read_definition(const Entry& table) {
  Definition definition;
  definition.name = folded(table.key);
  definition.origin = table.origin();
  // The name goes into file names and comma lists.
  const std::string& name = definition.name;
  if (name.empty() || name.size() > kMaxSchemeNameLength || name[0] == '-' || name[0] == '.' ||
      name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-.") != std::string::npos) {
    table.refuse(
        fmt::format("a scheme's name has up to {} ASCII letters, digits, '-', '_' and "
                    "'.', with a letter or digit first",
                    kMaxSchemeNameLength));
  }
  Names keys = kFormulaKeys;
  keys.insert(keys.end(), kOtherKeys.begin(), kOtherKeys.end());
  keys.insert(keys.end(), kOptionKeys.begin(), kOptionKeys.end());
  for (const Entry& field : table.fields(keys, "[define.NAME]")) read_field(field, definition);
  return definition;
}

}  // namespace

std::vector<Definition> parse_definitions(std::string_view toml, const std::string& file) {
  toml::table document;
  try {
    document = toml::parse(toml);
  } catch (const toml::parse_error& error) {
    throw InputError(
        fmt::format("{}:{}: {}", file, error.source().begin.line, error.description()));
  }
  std::vector<Definition> definitions;
  for (const auto& [key, node] : document) {
    if (folded(key.str()) != "define") continue;
    for (const Entry& table : Entry{node, file, "define", "define"}.children("[define.NAME]")) {
      definitions.push_back(read_definition(table));
    }
  }
  return definitions;
}

Definition inherit(Definition definition, const Definition& base) {
  // A map's insert keeps what is there.
  definition.let.insert(base.let.begin(), base.let.end());
  definition.learn.insert(base.learn.begin(), base.learn.end());
  definition.formulas.insert(base.formulas.begin(), base.formulas.end());
  definition.options.insert(base.options.begin(), base.options.end());
  if (!definition.streams) definition.streams = base.streams;
  definition.base = base.base;
  return definition;
}

}  // namespace depthscope::scheme
