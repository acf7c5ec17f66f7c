#include "hub/family.hpp"

#include <algorithm>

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
  Json whole;
  for (const Json& base : own.value("base", Json::array())) inherit(whole, family(base));
  inherit(whole, own);
  return whole;
}

std::string nearest_family(const Json& config) {
  const std::string type = shown(config.value("model_type", Json()));
  const auto likeness = [&](const std::string& name) {
    const Json keys = family(name).at("keys");
    double score = 0;
    for (const auto& [key, rule] : keys.items()) {
      if (rule.is_null()) continue;
      const bool is_given = config.contains(key) || config.contains(rule.value("alias", key));
      constexpr double kOfExperts = 5;  // they set a model further apart than any other key
      score += is_given                  ? (rule.value("option", "") == "top_k" ? kOfExperts : 1)
               : rule.contains("option") ? -0.5
                                         : 0;
    }
    // Each three letters of the name that the type has too count as much as a key.
    for (size_t i = 0; i + 3 <= name.size(); ++i)
      score += type.find(name.substr(i, 3)) != std::string::npos ? 1 : -0.1;
    return score;
  };
  return std::ranges::max(family_names(), {}, likeness);
}

std::vector<FamilySummary> family_summaries() {
  std::vector<FamilySummary> summaries;
  for (const std::string& name : family_names()) {
    const Json whole = family(name);
    FamilySummary summary{name, descriptions().at(name).at("description"), {}, {}};
    whole.at("options").get_to(summary.options);
    for (const auto& key : whole.at("keys").items()) {
      for (const char* field : {"option", "blocks"}) {
        if (key.value().contains(field)) summary.keys[key.key()] = key.value().at(field);
      }
    }
    summaries.push_back(std::move(summary));
  }
  return summaries;
}

}  // namespace depthscope::hub
