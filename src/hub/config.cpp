#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "base/error.hpp"
#include "hub/config_reader.hpp"
#include "hub/family.hpp"

namespace depthscope::hub {
namespace {

// A multimodal config holds that of its language model, but for the keys on its weights.
Json language_model_in(const Json& whole) {
  Json text = whole.value("text_config", Json());
  if (!text.is_object()) return whole;
  if (const Json type = whole.value("model_type", Json()); type.is_string())
    text.emplace("model_type", type.get<std::string>() + "_text");
  for (const char* key : {"tie_word_embeddings", "quantization_config", "transformers_weights"}) {
    if (whole.contains(key)) text[key] = whole[key];
  }
  return text;
}

}  // namespace

ConfigReader::ConfigReader(const Json& whole, const std::string& name)
    : given_(language_model_in(whole)) {
  config_.name = name;
  const Json type = given_.value("model_type", Json());
  const std::vector<std::string> known = family_names();
  if (!type.is_string() || std::ranges::count(known, type.get<std::string>()) == 0) {
    throw InputError(fmt::format(
        "{}: model_type is {}, but the supported families are {}. The nearest is {}. To measure "
        "this very model, run it in PyTorch under depthscope.watch",
        name, shown(type), fmt::join(known, ", "), nearest_family(given_)));
  }
  config_.family = type;
  family_ = family(config_.family);
  // transformers counts a classifier's labels, unless it is told their number.
  if (const Json labels = given_.value("id2label", Json()); labels.is_object())
    given_.emplace("num_labels", labels.size());
}

Config ConfigReader::read(bool for_weights) {
  std::vector<std::string> problems;
  const auto attempt = [&](const auto& step) {
    try {
      step();
    } catch (const InputError& error) {
      problems.emplace_back(error.what());
    }
  };
  for (const auto& item : family_["keys"].items()) take_alias(item.key(), item.value());
  for (const auto& item : given_.items()) {
    attempt([&] { classify(item.key(), item.value(), for_weights); });
  }
  for (const auto& item : family_["options"].items()) set(item.key(), item.value(), "model_type");
  for (const auto& item : family_["keys"].items()) {
    if (!item.value().is_null()) attempt([&] { apply_rule(item.key(), item.value()); });
  }
  for (const auto step : {&ConfigReader::read_mlp_bias, &ConfigReader::read_pad_token,
                          &ConfigReader::read_attention_scale, &ConfigReader::read_rope,
                          &ConfigReader::read_patterns}) {
    attempt([&] { (this->*step)(); });
  }
  if (problems.empty()) return config_;
  throw InputError(fmt::format("{}: {}", config_.name, fmt::join(problems, "; ")));
}

void ConfigReader::refuse(const std::string& key, const Json& value, std::string_view why) {
  throw InputError(fmt::format("{} is {}, but {}", key, shown(value), why));
}

bool ConfigReader::lists(const Json& list, const std::string& key) {
  return std::find(list.begin(), list.end(), key) != list.end();
}

Json ConfigReader::translated(const std::string& key, const Json& values, const Json& value) {
  const auto ours = values.find(value.is_string() ? value.get<std::string>() : shown(value));
  if (ours != values.end() && !ours->is_null()) return *ours;
  std::vector<std::string> known;
  for (const auto& item : values.items()) {
    if (!item.value().is_null()) known.push_back(item.key());
  }
  refuse(key, value, fmt::format("only these are implemented: {}", fmt::join(known, ", ")));
}

void ConfigReader::set(const std::string& option, const Json& value, const std::string& key) {
  config_.options[option] = {value.is_string() ? value.get<std::string>() : shown(value), key};
}

void ConfigReader::set_number(const std::string& option, const Json& value,
                              const std::string& key) {
  if (!value.is_number()) refuse(key, value, "must be a number");
  set(option, value, key);
}

Json ConfigReader::value_of(const std::string& key) const {
  const Json rule = rule_of(key);
  return rule.is_null() ? Json() : given_.value(key, rule.value("default", Json()));
}

bool ConfigReader::is_on(const std::string& key) const {
  const Json value = value_of(key);
  if (!value.is_null() && !value.is_boolean()) refuse(key, value, "must be true or false");
  return value == true;
}

double ConfigReader::size_of(const std::string& key) const {
  const Json value = value_of(key);
  return value.is_number() ? std::clamp(value.get<double>(), 0.0, 1e15) : 0;
}

void ConfigReader::take_alias(const std::string& key, const Json& rule) {
  if (!rule.contains("alias") || !given_.contains(rule["alias"])) return;
  given_[key] = given_[rule["alias"].get<std::string>()];
  given_.erase(rule["alias"].get<std::string>());
}

// Null switches a feature off, and names that start with '_' are the library's own notes.
void ConfigReader::classify(const std::string& key, const Json& value, bool for_weights) {
  if (value.is_null() || key.starts_with('_') || lists(family_["inert"], key)) return;
  if (lists(family_["dropout"], key)) {
    if (value == 0) return;
    config_.dropout +=
        fmt::format("{}{} {}", config_.dropout.empty() ? "" : ", ", key, shown(value));
  } else if (lists(family_["of_weights"], key)) {
    if (for_weights)
      refuse(key, value, "only unquantised weights under their usual file names can be loaded");
  } else if (rule_of(key).is_null()) {
    config_.ignored.push_back(shown(key));
  }
}

void ConfigReader::apply_rule(const std::string& key, const Json& rule) {
  const Json value = value_of(key);
  if (value.is_null()) {
    // These are switched off by null, or then follow from the others.
    const Json may_be_null{"sliding_window", "attn_logit_softcapping", "final_logit_softcapping",
                           "pad_token_id",   "num_key_value_heads",    "head_dim"};
    if (rule.value("default", Json()).is_null() || lists(may_be_null, key)) return;
    refuse(key, value, "needs a value");
  }
  if (rule.contains("only") && value != rule["only"]) {
    refuse(key, value, fmt::format("only {} is implemented", shown(rule["only"])));
  }
  if (!rule.contains("option")) return;
  const std::string option = rule["option"];
  if (rule.contains("values")) return set(option, translated(key, rule["values"], value), key);
  if (rule["default"].is_boolean()) return set(option, is_on(key) ? "on" : "off", key);
  set_number(option, value, key);
}

void ConfigReader::read_mlp_bias() {
  if (is_on("mlp_bias")) set("bias", is_on("attention_bias") ? "on" : "ffn", "mlp_bias");
}

// nn.Embedding counts a negative padding_idx from the end.
void ConfigReader::read_pad_token() {
  const Json pad = value_of("pad_token_id");
  if (!pad.is_number_integer() || pad >= 0) return;
  const double id = size_of("vocab_size") + pad.get<double>();
  if (id < 0 || family_["options"].value("positions", "") == "learned-skip-pad") {
    refuse("pad_token_id", pad, "must be the id of a token");
  }
  set("pad_token", static_cast<int64_t>(id), "pad_token_id");
}

void ConfigReader::read_attention_scale() {
  const std::string key = "query_pre_attn_scalar";
  const Json scalar = value_of(key);
  if (scalar.is_null()) return;
  if (!scalar.is_number() || scalar <= 0) refuse(key, scalar, "must be a number above 0");
  set("attention_scale", 1 / std::sqrt(scalar.get<double>()), key);
}

Config parse_config(std::string_view json, const std::string& name, bool for_weights) {
  return ConfigReader(parse_object(json, name), name).read(for_weights);
}

Config read_config(const std::string& origin, const std::filesystem::path& file, bool for_weights) {
  return parse_config(read_text(origin, file, kMostConfigBytes),
                      fmt::format("{} '{}'", origin, file.string()), for_weights);
}

}  // namespace depthscope::hub
