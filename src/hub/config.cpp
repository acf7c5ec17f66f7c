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
      refuse("model_type", type,
             fmt::format("the supported families are {}", fmt::join(known, ", ")));
    }
    config_.family = type;
    family_ = family(config_.family);
  }

  Config read() {
    for (const auto& item : given_.items()) check_known(item.key(), item.value());
    for (const auto& item : family_["options"].items()) set(item.key(), item.value(), "model_type");
    for (const auto& item : family_["keys"].items()) {
      if (!item.value().is_null()) apply_rule(item.key(), item.value());
    }
    if (is_on("mlp_bias")) set("bias", is_on("attention_bias") ? "on" : "ffn", "mlp_bias");
    read_attention_scale();
    read_rope();
    read_windows();
    return config_;
  }

 private:
  [[noreturn]] void refuse(const std::string& key, const Json& value, std::string_view why) const {
    throw InputError(fmt::format("{}: {} is {}, but {}", config_.name, key, shown(value), why));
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

  // Null switches a feature off, and names that start with '_' are the library's own notes.
  void check_known(const std::string& key, const Json& value) {
    if (lists(family_["dropout"], key)) {
      if (value == 0 || value.is_null()) return;
      config_.dropout +=
          fmt::format("{}{} {}", config_.dropout.empty() ? "" : ", ", key, shown(value));
    } else if (rule_of(key).is_null() && !lists(family_["inert"], key) && !value.is_null() &&
               !key.starts_with('_')) {
      refuse(shown(key), value,
             fmt::format("is not implemented for {}; if it changes nothing in the model, remove it "
                         "from a copy of the file",
                         config_.family));
    }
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

  // Versions of transformers spell rope's settings in several ways, and a file may have more than
  // one.
  Json rope_settings() const {
    Json rope = Json::object();
    const auto add = [&](const std::string& setting, const std::string& key, const Json& value) {
      if (value.is_null()) return;
      if (rope.value(setting, value) != value) {
        refuse(key, value, fmt::format("the file also gives it as {}", shown(rope[setting])));
      }
      rope[setting] = value;
    };
    for (const std::string key : {"rope_theta", "rotary_emb_base"})
      add("rope_theta", key, value_of(key));
    for (const std::string key : {"partial_rotary_factor", "rotary_pct"}) {
      add("partial_rotary_factor", key, value_of(key));
    }
    for (const char* key : {"rope_parameters", "rope_scaling"}) {
      const Json settings = value_of(key);
      if (!settings.is_null() && !settings.is_object()) refuse(key, settings, "must be an object");
      for (const auto& item : settings.items()) {
        add(item.key() == "type" ? "rope_type" : item.key(), shown(item.key()), item.value());
      }
    }
    return rope;
  }

  void read_rope() {
    Json rope = rope_settings();
    const Json type = rope.value("rope_type", Json("default"));
    if (type != "default" && type != "linear" && type != "llama3") {
      refuse("rope_type", type, "only these are implemented: default, linear, llama3");
    }
    rope.erase("rope_type");
    const auto take = [&](const std::string& setting, const std::string& option) {
      set_number(option, rope.value(setting, Json()), setting);
      rope.erase(setting);
    };
    if (rope.contains("rope_theta")) take("rope_theta", "rope_base");
    if (rope.contains("partial_rotary_factor") &&
        (rope["partial_rotary_factor"] == 1 ||
         !rule_of("partial_rotary_factor").contains("only"))) {
      take("partial_rotary_factor", "rope_fraction");
    }
    if (type != "default") take("factor", "rope_factor");
    if (type == "llama3") {
      take("original_max_position_embeddings", "rope_context");
      take("low_freq_factor", "rope_low_freq_factor");
      take("high_freq_factor", "rope_high_freq_factor");
    }
    if (rope.empty()) return;
    refuse(shown(rope.begin().key()), rope.front(),
           fmt::format("is not implemented for rope_type {} in {}", shown(type), config_.family));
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
};

}  // namespace

Config parse_config(std::string_view json, const std::string& name) {
  return ConfigReader(parse_object(json, name), name).read();
}

Config read_config(const std::string& origin, const std::filesystem::path& file) {
  return parse_config(read_text(origin, file, kMostConfigBytes),
                      fmt::format("{} '{}'", origin, file.string()));
}

}  // namespace depthscope::hub
