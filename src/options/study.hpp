// A study as it was asked for, in a file or in flags.
#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "scheme/definition.hpp"

namespace depthscope::options {

inline constexpr size_t kMaxStudyBytes = 1 << 20;
inline constexpr std::string_view kSetPrefix = "set.";
// Among an option's values, stands for not giving the option.
inline constexpr std::string_view kDefault = "default";

// The values of one option, in canonical form.
struct Axis {
  std::string origin;  // "--depth", "study.toml:3: depth"
  std::vector<std::string> values;
};

// By option name; constants as "set.alpha".
using Axes = std::map<std::string, Axis>;

struct Variant {
  std::string label;
  Axes axes;
};

// A key of the file that changes no result, as typed.
struct Setting {
  std::string origin;
  std::string text;
};

struct Parent;

struct Study {
  Variant top;  // the top-level keys; its label may be empty
  std::vector<Variant> variants;
  std::vector<scheme::Definition> definitions;
  std::map<std::string, Setting> settings;         // by flag name
  std::shared_ptr<const Parent> parent = nullptr;  // the run that `from` names
  bool is_to_be_run = true;  // else its runs are only described, and may be of any size
};

// Checks `typed` and adds it under `key`: an option's name, "alpha", "beta" or "set.NAME". An
// item may itself be a comma list or a range, unless it is a path, which is relative to `folder`.
void add_axis(Axes& axes, const std::string& key, const std::vector<std::string>& typed,
              const std::string& origin, const std::filesystem::path& folder = {});

// Adds one --set: "alpha=1,2*N,beta=0.5".
void add_constants(Axes& axes, std::string_view typed);

// Throws unless `label` is one line of UTF-8, of a length that a table can hold.
std::string checked_label(const std::string& label, const std::string& origin);

// `file` is for messages and relative paths. Keys named in `settings` go to Study::settings; any
// other key that is no option is an InputError.
Study parse_study(std::string_view toml, const std::filesystem::path& file,
                  const std::vector<std::string>& settings = {});
Study read_study(const std::filesystem::path& file, const std::vector<std::string>& settings = {});

// A flag replaces the key of its name, at the top level and in every variant.
void apply_flags(Study& study, const Axes& flags);

// Keeps the variants with these labels.
void select_variants(Study& study, const std::vector<std::string>& labels);

}  // namespace depthscope::options
