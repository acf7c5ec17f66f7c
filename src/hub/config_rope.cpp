// The keys of RoPE, in each of the spellings that transformers has had.
#include <algorithm>
#include <cmath>

#include "hub/config_reader.hpp"

namespace depthscope::hub {

// Windowed blocks may have a base of their own, without scaling.
Json ConfigReader::rope_of_full_attention(const std::string& key, const Json& by_layer_type) {
  if (!family_["options"].contains("window_rope_base") ||
      !std::ranges::all_of(by_layer_type, &Json::is_object)) {
    refuse(key, by_layer_type, "this family has no settings for each type of layer");
  }
  const Json local = by_layer_type.value("sliding_attention", Json::object());
  if (local.value("rope_type", Json("default")) != "default") {
    refuse(key, local, "scaling is implemented only for full_attention");
  }
  if (local.contains("rope_theta")) set_number("window_rope_base", local["rope_theta"], key);
  return by_layer_type.value("full_attention", Json::object());
}

// As in transformers, rope_scaling replaces rope_parameters, and top-level keys fill the gaps.
Json ConfigReader::rope_settings() {
  Json rope = Json::object();
  for (const char* key : {"rope_parameters", "rope_scaling"}) {
    const Json settings = value_of(key);
    if (!settings.is_null() && !settings.is_object()) refuse(key, settings, "must be an object");
    if (std::ranges::any_of(settings, &Json::is_object)) {
      rope = rope_of_full_attention(key, settings);
    } else if (!settings.empty()) {
      if (!family_["options"].contains("window_rope_base")) rope.clear();
      rope.update(settings);
    }
  }
  const auto fill = [&](const char* setting, const Json& value) {
    if (rope.value(setting, Json()).is_null()) rope[setting] = value;
  };
  fill("rope_type", rope.value("type", Json("default")));
  for (const char* key : {"rope_theta", "rotary_emb_base"}) fill("rope_theta", value_of(key));
  for (const char* key : {"partial_rotary_factor", "rotary_pct"}) {
    fill("partial_rotary_factor", value_of(key));
  }
  const char* const original = "original_max_position_embeddings";
  if (!value_of(original).is_null()) rope[original] = value_of(original);
  fill(original, value_of("max_position_embeddings"));
  return rope;
}

double yarn_length(double rope_factor) { return 1 + 0.1 * std::log(std::max(rope_factor, 1.0)); }

void ConfigReader::check_yarn(const Json& rope) {
  const Json usual{{"beta_fast", 32},
                   {"beta_slow", 1},
                   {"truncate", true},
                   {"mscale_all_dim", 0},
                   {"attention_factor", yarn_length(rope["factor"].get<double>())}};
  for (const auto& item : usual.items()) {
    const Json given = rope.value(item.key(), Json());
    const bool is_near = given.is_number() && item.value().is_number() &&
                         std::abs(given.get<double>() - item.value().get<double>()) < 1e-6;
    if (given.is_null() || given == item.value() || is_near) continue;
    refuse(item.key(), given, "YaRN is implemented only with " + shown(item.value()));
  }
}

void ConfigReader::read_rope() {
  if (rule_of("rope_parameters").is_null()) return;
  const Json rope = rope_settings();
  const Json& type = rope["rope_type"];
  translated("rope_type", family_["rope_types"], type);
  const auto take = [&](const std::string& setting, const std::string& option) {
    set_number(option, rope.value(setting, Json()), setting);
  };
  if (!rope["rope_theta"].is_null()) take("rope_theta", "rope_base");
  if (type != "default") take("factor", "rope_factor");
  if (type == "llama3" || type == "yarn") take("original_max_position_embeddings", "rope_context");
  if (type == "llama3") {
    take("low_freq_factor", "rope_low_freq_factor");
    take("high_freq_factor", "rope_high_freq_factor");
  } else if (type == "yarn") {
    set("rope_scaling", type, "rope_type");
    check_yarn(rope);
  }
  const Json read{"rope_type",       "type",
                  "rope_theta",      "partial_rotary_factor",
                  "factor",          "original_max_position_embeddings",
                  "low_freq_factor", "high_freq_factor",
                  "beta_fast",       "beta_slow",
                  "truncate",        "attention_factor"};
  for (const auto& item : rope.items()) {
    if (!lists(read, item.key()) && !lists(family_["inert"], item.key()))
      config_.ignored.push_back(shown(item.key()));
  }
  config_.context_length = static_cast<int64_t>(size_of("max_position_embeddings"));
  const Json& fraction = rope["partial_rotary_factor"];
  if (family_["options"].contains("rope_fraction")) {
    if (!fraction.is_null()) take("partial_rotary_factor", "rope_fraction");
  } else if (type != "default" && !fraction.is_null() && fraction != 1) {
    refuse("partial_rotary_factor", fraction, "this family rotates whole heads");
  }
  if (!rule_of("rotary_pct").is_null())
    round_rope_up(rope["rope_theta"].is_null() ? 1e4 : rope["rope_theta"].get<double>());
}

// Of an odd number n of features, GPT-NeoX rotates n + 1, at the frequencies base^(−2i/n).
void ConfigReader::round_rope_up(double base) {
  const double head = std::floor(size_of("hidden_size") / size_of("num_attention_heads"));
  if (const Json given = value_of("head_dim"); !given.is_null() && given != head) {
    refuse("head_dim", given, "must be hidden_size / num_attention_heads");
  }
  const double n = std::floor(head * std::stod(config_.options.at("rope_fraction").text));
  if (std::fmod(n, 2) != 1 || n >= head) return;
  set("rope_fraction", std::min(std::nextafter((n + 1) / head, 2.0), 1.0), "rotary_pct");
  set("rope_base", std::pow(base, (n + 1) / n), "rotary_emb_base");
}

}  // namespace depthscope::hub
