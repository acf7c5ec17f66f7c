#include "hub/family.hpp"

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

}  // namespace depthscope::hub
