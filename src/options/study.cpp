#include "options/study.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>
#include <set>

#include "base/error.hpp"
#include "base/names.hpp"
#include "base/utf8.hpp"
#include "hub/locate.hpp"
#include "options/grid.hpp"
#include "options/model_axis.hpp"
#include "options/range.hpp"

namespace depthscope::options {
namespace {

constexpr size_t kMaxLabelBytes = 200;
const Domain kConstantRange{Domain::Type::number, 0, 1e30};

// The length of NAME in "NAME=…", or 0 if the item is a value, such as "N==2".
size_t assigned_name(std::string_view item) {
  const size_t equals = item.find('=');
  if (equals == std::string_view::npos || item.substr(equals).starts_with("==")) return 0;
  const std::string_view name = trimmed(item.substr(0, equals));
  const auto in_name = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; };
  return std::all_of(name.begin(), name.end(), in_name) ? name.size() : 0;
}

std::string axis_value(const Option* option, const std::string& item, const std::string& origin) {
  if (item.empty()) throw InputError(origin + " has an empty value");
  const bool default_is_a_list = option && (option->name == "scheme" || option->name == "depth");
  if (folded(item) == kDefault && !default_is_a_list) return std::string(kDefault);
  return option ? canonical(option->domain, item, origin) : canonical_constant(item);
}

// A run file stores the whole path, as text.
std::string data_path(const std::filesystem::path& path, const std::string& origin) {
  std::string whole = std::filesystem::absolute(path).string();
  if (is_utf8(whole)) return whole;
  throw InputError(
      fmt::format("{}: the path '{}' is not UTF-8, so a run file cannot hold it; rename it, or "
                  "give a link to it",
                  origin, valid_utf8(whole)));
}

// A file or folder of that name comes before the hub.
std::string model_source(const std::string& typed, const std::filesystem::path& folder,
                         const std::string& origin) {
  std::error_code unreadable;
  if (exists(folder / typed, unreadable)) {
    const std::filesystem::path path = absolute(folder / typed).lexically_normal();
    return data_path(path.has_filename() ? path : path.parent_path(), origin);
  }
  if (folded(typed) == kDefault) return std::string(kDefault);
  if (hub::is_hub_id(typed)) return typed;
  throw InputError(fmt::format(
      "{} is '{}', which is neither an existing path nor a Hugging Face hub id such as owner/name",
      origin, typed));
}

}  // namespace

void add_axis(Axes& axes, const std::string& key, const std::vector<std::string>& typed,
              const std::string& origin, const std::filesystem::path& folder) {
  const Option* option = find_option(key);
  std::string name = option ? option->name : key;
  if (!option && !key.starts_with(kSetPrefix)) name = std::string(kSetPrefix) + folded(key);
  if (typed.empty()) throw InputError(origin + " has no values");

  Axis axis{origin, {}};
  std::set<std::string> seen;
  const auto add = [&](const std::string& value) {
    if (seen.insert(value).second) axis.values.push_back(value);
    if (seen.size() > kMaxRuns) {
      throw InputError(fmt::format(
          "{} has more than {} values, which is the limit on the number of runs in a study", origin,
          kMaxRuns));
    }
  };
  for (const std::string& text : typed) {
    if (option && option->domain.type == Domain::Type::indices) {
      add(axis_value(option, fmt::to_string(fmt::join(typed, ",")), origin));
      break;
    }
    if (option && option->domain.type == Domain::Type::path) {
      add(data_path(folder / canonical(option->domain, text, origin), origin));
    } else if (option && option->domain.type == Domain::Type::model) {
      add(model_source(canonical(option->domain, text, origin), folder, origin));
    } else {
      const std::vector<std::string> items = comma_list(text);
      refuse_split_number(items, origin);
      for (const std::string& item : items) {
        const Domain& domain = option ? option->domain : kConstantRange;
        for (const std::string& one : range_items(domain, item, origin)) {
          add(axis_value(option, one, origin));
        }
      }
    }
  }
  const auto [earlier, added] = axes.try_emplace(name, std::move(axis));
  if (!added) throw InputError(fmt::format("{} repeats {}", origin, earlier->second.origin));
}

void add_constants(Axes& axes, std::string_view typed) {
  std::vector<std::pair<std::string, std::vector<std::string>>> constants;
  for (std::string item : comma_list(typed)) {
    if (const size_t length = assigned_name(item)) {
      constants.push_back({item.substr(0, length), {}});
      item.erase(0, item.find('=') + 1);
    } else if (constants.empty()) {
      throw InputError(
          fmt::format("--set is '{}', but must be NAME=VALUE,..., such as alpha=1,2", typed));
    }
    constants.back().second.push_back(item);
  }
  for (const auto& [name, values] : constants) {
    refuse_split_number(values, "--set " + name);
    add_axis(axes, std::string(kSetPrefix) + name, values, "--set " + name);
  }
}

std::string checked_label(const std::string& label, const std::string& origin) {
  const auto is_control = [](unsigned char c) { return std::iscntrl(c) != 0; };
  if (trimmed(label).empty() || label.size() > kMaxLabelBytes ||
      std::any_of(label.begin(), label.end(), is_control)) {
    throw InputError(fmt::format("{} must be one line of 1 to {} bytes", origin, kMaxLabelBytes));
  }
  if (!is_utf8(label)) throw InputError(origin + " is not UTF-8");
  return label;
}

void apply_flags(Study& study, const Axes& flags) {
  make_way_for_model(study.top.axes, flags);
  for (const auto& [name, axis] : flags) study.top.axes[name] = axis;
  for (Variant& variant : study.variants) {
    make_way_for_model(variant.axes, flags);
    std::erase_if(variant.axes, [&](const auto& axis) { return flags.contains(axis.first); });
  }
}

void select_variants(Study& study, const std::vector<std::string>& labels) {
  if (study.variants.empty()) throw InputError("--variant is given, but the study has no variants");
  std::erase_if(study.variants, [](const Variant& one) { return one.label.empty(); });
  if (study.variants.empty()) throw InputError("--variant is given, but no variant has a label");
  std::vector<std::string> known;
  known.reserve(study.variants.size());
  for (const Variant& variant : study.variants) known.push_back(variant.label);
  const auto is_known = [&](const std::string& label) {
    return std::find(known.begin(), known.end(), label) != known.end();
  };
  std::set<std::string> wanted;
  for (const std::string& typed : labels) {
    // A label may hold a comma itself.
    for (const std::string& label : is_known(typed) ? std::vector{typed} : comma_list(typed)) {
      wanted.insert(is_known(label) ? label : known[one_of("--variant", label, known)]);
    }
  }
  std::erase_if(study.variants, [&](const Variant& one) { return !wanted.contains(one.label); });
}

}  // namespace depthscope::options
