#include "hub/family.hpp"

#include "hub/family_summary.hpp"

namespace depthscope::hub {
namespace {

const Json& descriptions() {
  static const Json all = Json::parse(
#include "families.inc"
      , nullptr, true, /*ignore_comments=*/true);
  return all;
}

// Objects are merged and lists are joined. A rule that is null takes the base's away.
void inherit(Json& base, const Json& own) {
  if (base.is_array()) {
    base.insert(base.end(), own.begin(), own.end());
  } else if (base.is_object() && own.is_object()) {
    for (const auto& item : own.items()) inherit(base[item.key()], item.value());
  } else {
    base = own;
  }
}

}  // namespace

std::vector<std::string> family_names() {
  std::vector<std::string> names;
  for (const auto& item : descriptions().items()) {
    if (item.value().contains("base")) names.push_back(item.key());
  }
  return names;
}

Json family(const std::string& name) {
  const Json& own = descriptions().at(name);
  Json whole = own.contains("base") ? family(own["base"]) : Json();
  inherit(whole, own);
  return whole;
}

std::vector<FamilySummary> family_summaries() {
  std::vector<FamilySummary> summaries;
  for (const std::string& name : family_names()) {
    const Json whole = family(name);
    FamilySummary summary{name, descriptions().at(name).at("description"), {}, {}};
    whole.at("options").get_to(summary.options);
    for (const auto& key : whole.at("keys").items()) {
      if (key.value().contains("option")) summary.keys[key.key()] = key.value().at("option");
    }
    summaries.push_back(std::move(summary));
  }
  return summaries;
}

}  // namespace depthscope::hub
