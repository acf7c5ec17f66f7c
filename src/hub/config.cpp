#include "hub/config.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "base/error.hpp"
#include "hub/family.hpp"

namespace depthscope::hub {
namespace {

constexpr int64_t kMostConfigBytes = 1 << 20;

bool lists(const Json& list, const std::string& key) {
  return std::find(list.begin(), list.end(), key) != list.end();
}

class ConfigReader {
 public:
  ConfigReader(Json given, const std::string& name) : given_(std::move(given)) {
    config_.name = name;
    const Json type = given_.value("model_type", Json());
    const std::vector<std::string> known = family_names();
    if (!type.is_string() || std::ranges::count(known, type.get<std::string>()) == 0) {
      throw InputError(fmt::format("{}: model_type is {}, but the supported families are {}", name,
                                   shown(type), fmt::join(known, ", ")));
    }
    config_.family = type;
    family_ = family(config_.family);
  }

  Config read(bool for_weights) {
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
                            &ConfigReader::read_windows}) {
      attempt([&] { (this->*step)(); });
    }
    if (problems_.empty()) return config_;
    throw InputError(fmt::format("{}: {}", config_.name, fmt::join(problems_, "; ")));
  }

 private:
  [[noreturn]] static void refuse(const std::string& key, const Json& value, std::string_view why) {
    throw InputError(fmt::format("{} is {}, but {}", key, shown(value), why));
  }
  template <class Step>
  void attempt(const Step& step) {
    try {
      step();
    } catch (const InputError& error) {
      problems_.emplace_back(error.what());
    }
  }

  void set(const std::string& option, const Json& value, const std::string& key) {
    config_.options[option] = {value.is_string() ? value.get<std::string>() : shown(value), key};
  }
  void set_number(const std::string& option, const Json& value, const std::string& key) {
    if (!value.is_number()) refuse(key, value, "must be a number");
    set(option, value, key);
  }

  Json rule_of(const std::string& key) const { return family_["keys"].value(key, Json()); }
  // Null if the family has no such key.
  Json value_of(const std::string& key) const {
    const Json rule = rule_of(key);
    return rule.is_null() ? Json() : given_.value(key, rule.value("default", Json()));
  }
  bool is_on(const std::string& key) const {
    const Json value = value_of(key);
    if (!value.is_null() && !value.is_boolean()) refuse(key, value, "must be true or false");
    return value == true;
  }

  // 0 unless it is a positive number. The option that it sets is checked later.
  double size_of(const std::string& key) const {
    const Json value = value_of(key);
    return value.is_number() ? std::clamp(value.get<double>(), 0.0, 1e15) : 0;
  }

  void take_alias(const std::string& key, const Json& rule) {
    if (!rule.contains("alias") || !given_.contains(rule["alias"])) return;
    given_[key] = given_[rule["alias"].get<std::string>()];
    given_.erase(rule["alias"].get<std::string>());
  }

  // Null switches a feature off, and names that start with '_' are the library's own notes.
  void classify(const std::string& key, const Json& value, bool for_weights) {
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

  void read_mlp_bias() {
    if (is_on("mlp_bias")) set("bias", is_on("attention_bias") ? "on" : "ffn", "mlp_bias");
  }

  // nn.Embedding counts a negative padding_idx from the end.
  void read_pad_token() {
    const Json pad = value_of("pad_token_id");
    if (!pad.is_number_integer() || pad >= 0) return;
    const double id = size_of("vocab_size") + pad.get<double>();
    if (id < 0 || family_["options"].value("positions", "") == "learned-skip-pad") {
      refuse("pad_token_id", pad, "must be the id of a token");
    }
    set("pad_token", static_cast<int64_t>(id), "pad_token_id");
  }

  void apply_rule(const std::string& key, const Json& rule) {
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
    if (rule.contains("values")) {
      const Json& values = rule["values"];
      const auto ours = values.find(value.is_string() ? value.get<std::string>() : shown(value));
      if (ours != values.end()) return set(option, *ours, key);
      std::vector<std::string> known;
      for (const auto& item : values.items()) known.push_back(item.key());
      refuse(key, value, fmt::format("only these are implemented: {}", fmt::join(known, ", ")));
    }
    if (rule["default"].is_boolean()) return set(option, is_on(key) ? "on" : "off", key);
    set_number(option, value, key);
  }

  void read_attention_scale() {
    const std::string key = "query_pre_attn_scalar";
    const Json scalar = value_of(key);
    if (scalar.is_null()) return;
    if (!scalar.is_number() || scalar <= 0) refuse(key, scalar, "must be a number above 0");
    set("attention_scale", 1 / std::sqrt(scalar.get<double>()), key);
  }

  // As in transformers, rope_scaling replaces rope_parameters, and top-level keys fill the gaps.
  Json rope_settings() const {
    Json rope = Json::object();
    for (const char* key : {"rope_parameters", "rope_scaling"}) {
      const Json settings = value_of(key);
      if (!settings.is_null() && !settings.is_object()) refuse(key, settings, "must be an object");
      if (std::ranges::any_of(settings, &Json::is_object)) {
        refuse(key, settings, "settings for each type of layer are not implemented");
      }
      if (!settings.empty()) rope = settings;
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

  void read_rope() {
    if (rule_of("rope_parameters").is_null()) return;
    const Json rope = rope_settings();
    const Json& type = rope["rope_type"];
    if (type != "default" && type != "linear" && type != "llama3") {
      refuse("rope_type", type, "only these are implemented: default, linear, llama3");
    }
    const auto take = [&](const std::string& setting, const std::string& option) {
      set_number(option, rope.value(setting, Json()), setting);
    };
    if (!rope["rope_theta"].is_null()) take("rope_theta", "rope_base");
    if (type != "default") take("factor", "rope_factor");
    if (type == "llama3") {
      take("original_max_position_embeddings", "rope_context");
      take("low_freq_factor", "rope_low_freq_factor");
      take("high_freq_factor", "rope_high_freq_factor");
    }
    for (const auto& item : rope.items()) {
      const Json read{"rope_type",       "type",
                      "rope_theta",      "partial_rotary_factor",
                      "factor",          "original_max_position_embeddings",
                      "low_freq_factor", "high_freq_factor"};
      if (!lists(read, item.key())) config_.ignored.push_back(shown(item.key()));
    }
    config_.context_length = static_cast<int64_t>(size_of("max_position_embeddings"));
    const Json& fraction = rope["partial_rotary_factor"];
    if (!rule_of("rotary_pct").is_null()) {
      if (!fraction.is_null()) take("partial_rotary_factor", "rope_fraction");
      round_rope_up(rope["rope_theta"].is_null() ? 1e4 : rope["rope_theta"].get<double>());
    } else if (type != "default" && !fraction.is_null() && fraction != 1) {
      refuse("partial_rotary_factor", fraction, "this family rotates whole heads");
    }
  }

  // Of an odd number n of features, GPT-NeoX rotates n + 1, at the frequencies base^(−2i/n).
  void round_rope_up(double base) {
    const double head = std::floor(size_of("hidden_size") / size_of("num_attention_heads"));
    if (const Json given = value_of("head_dim"); !given.is_null() && given != head) {
      refuse("head_dim", given, "must be hidden_size / num_attention_heads");
    }
    const double n = std::floor(head * std::stod(config_.options.at("rope_fraction").text));
    if (std::fmod(n, 2) != 1 || n >= head) return;
    set("rope_fraction", std::min(std::nextafter((n + 1) / head, 2.0), 1.0), "rotary_pct");
    set("rope_base", std::pow(base, (n + 1) / n), "rotary_emb_base");
  }

  // Block l has the window if l ≥ window_from and full_attention_every does not divide l + 1.
  void read_windows() {
    const std::string key = "layer_types";
    const Json types = value_of(key);
    if (!types.is_null()) {
      if (!types.is_array() || types.size() != value_of("num_hidden_layers")) {
        refuse(key, types, "must have one entry per block");
      }
      const auto first = std::find(types.begin(), types.end(), "sliding_attention");
      const auto full = std::find(first, types.end(), "full_attention");
      const int64_t from = first - types.begin();
      const int64_t every = full == types.end() ? 0 : full - types.begin() + 1;
      for (int64_t block = 0; block < std::ssize(types); ++block) {
        const bool slides = block >= from && (every == 0 || (block + 1) % every != 0);
        if (types[block] == (slides ? "sliding_attention" : "full_attention")) continue;
        refuse(key, types,
               "only sliding_attention with full_attention at regular intervals is implemented");
      }
      set("window_from", from, key);
      set("full_attention_every", every, key);
      if (first == types.end()) config_.options.erase("window");
    }
    if (!rule_of("use_sliding_window").is_null() && !is_on("use_sliding_window")) {
      config_.options.erase("window");
    }
    if (config_.options.contains("window")) return;
    for (const char* option : {"window_from", "full_attention_every"})
      config_.options.erase(option);
  }

  Json given_, family_;
  Config config_;
  std::vector<std::string> problems_;
};

}  // namespace

Config parse_config(std::string_view json, const std::string& name, bool for_weights) {
  return ConfigReader(parse_object(json, name), name).read(for_weights);
}

Config read_config(const std::string& origin, const std::filesystem::path& file, bool for_weights) {
  return parse_config(read_text(origin, file, kMostConfigBytes),
                      fmt::format("{} '{}'", origin, file.string()), for_weights);
}

}  // namespace depthscope::hub
