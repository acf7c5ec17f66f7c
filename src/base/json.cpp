#include "base/json.hpp"

#include <nlohmann/json.hpp>
#include <stdexcept>

namespace depthscope {

using Json = nlohmann::json;

std::string json_text(std::string_view text) {
  return Json(text).dump(-1, ' ', false, Json::error_handler_t::replace);
}

std::string to_json(const std::map<std::string, std::string>& object) {
  std::string members;
  for (const auto& [name, value] : object) {
    members += (members.empty() ? "" : ", ") + json_text(name) + ": " + json_text(value);
  }
  return "{" + members + "}";
}

std::map<std::string, std::string> strings_from_json(std::string_view json) {
  try {
    return Json::parse(json).get<std::map<std::string, std::string>>();
  } catch (const Json::exception& error) {
    throw std::invalid_argument(error.what());
  }
}

}  // namespace depthscope
