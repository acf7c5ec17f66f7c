// The options that define a run, each declared once. Flags, study keys, help, the hash and the
// file's attributes all come from this table.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "options/run_options.hpp"

namespace depthscope::options {

using Value = std::variant<int64_t, double, std::string>;

inline constexpr std::string_view kOnset = "onset";

// The values that an option takes.
struct Domain {
  enum class Type {
    count,
    number,
    choice,
    stats,
    indices,  // an IndexSet, which is one value although it has commas
    blocks,   // a BlockPattern
    name,     // the user's own word, kept as typed
    path,
    scheme,
    model  // a path or a hub id
  };
  Type type;
  double least = 0;
  double most = 0;
  bool least_excluded = false;
  bool most_excluded = false;
  std::vector<std::string> choices = {};  // in the order of the enum that stores them
  std::string word_for_zero = {};         // the spelling of a count of 0, or of no indices
  std::string word_to_look_up = {};       // a value that the command replaces by a count

  // Such a value counts by the content of the files that it names.
  bool names_files() const { return type == Type::path || type == Type::model; }
};

struct Option {
  std::string name;  // as in study files and attributes: "encoder_depth"
  Domain domain;
  // Its value when it is absent, in canonical form. Hashes and stored files leave it out, so it is
  // frozen. With `follow`, this only describes it.
  std::string fallback;
  std::string help;  // what follows a line break is left out of the short help
  // Is handed a choice's index, and any other value as it is.
  void (*store)(RunOptions&, const Value&);
  // Whether the option changes this run; null if it always does.
  std::function<bool(const RunOptions&)> has_effect = nullptr;
  // A default that follows from the options before this one.
  std::string (*follow)(const RunOptions&) = nullptr;
  std::vector<std::string> follows = {};  // the options on which its default depends
  bool scheme_may_choose = false;
  bool alters_model = false;      // given the weights, it changes what the model computes
  bool fixed_by_weights = false;  // it must agree with a pretrained model
  std::string heading = {};       // starts a section of the help
  // The default, where that is not `fallback`. A new study takes it as if it had been typed.
  std::string preset = {};

  const std::string& default_text() const { return preset.empty() ? fallback : preset; }
  std::string flag() const;  // "encoder-depth"
};

const std::vector<Option>& option_table();

// By folded name; null if there is none.
const Option* find_option(std::string_view name);

// "--qk-norm on" or "--set alpha=1". A file goes by its name, without its digest.
std::string as_flag(const std::string& name, const std::string& value);

// One spelling for each value: "1e3" gives "1000", "Pre_LN" "pre-ln". The InputError for a value
// outside the domain starts with `origin` ("--depth", "study.toml:3: depth").
std::string canonical(const Domain& domain, std::string_view typed, const std::string& origin);

// These take canonical text.
Value value_of(const Domain& domain, const std::string& text);
void store_value(const Option& option, const std::string& text, RunOptions& options);

// "a whole number from 1 to 1000000"
std::string allowed_values(const Domain& domain);

// A constant's value is kept as typed unless it is a number.
std::string canonical_constant(std::string_view typed);

// From a value of --stats. The InputError for an unknown name starts with `origin`.
stats::Selection chosen_statistics(std::string_view typed, const std::string& origin);

}  // namespace depthscope::options
