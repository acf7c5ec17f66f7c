// Turns a config into options, by its family's description. config.cpp has the rules for single
// keys, config_rope.cpp combines those of RoPE, and config_blocks.cpp those on which blocks have
// what.
#pragma once

#include "hub/config.hpp"
#include "hub/json_file.hpp"

namespace depthscope::hub {

class ConfigReader {
 public:
  ConfigReader(const Json& whole, const std::string& name);
  Config read(bool for_weights);

 private:
  [[noreturn]] static void refuse(const std::string& key, const Json& value, std::string_view why);
  static bool lists(const Json& list, const std::string& key);
  // The entry of `values` for this value of the key. Refuses one that has none.
  static Json translated(const std::string& key, const Json& values, const Json& value);

  void set(const std::string& option, const Json& value, const std::string& key);
  void set_number(const std::string& option, const Json& value, const std::string& key);
  Json rule_of(const std::string& key) const { return family_["keys"].value(key, Json()); }
  Json value_of(const std::string& key) const;  // null if the family has no such key
  bool is_on(const std::string& key) const;
  // 0 unless it is a positive number. The option that it sets is checked later.
  double size_of(const std::string& key) const;

  void take_alias(const std::string& key, const Json& rule);
  void classify(const std::string& key, const Json& value, bool for_weights);
  void apply_rule(const std::string& key, const Json& rule);
  void read_mlp_bias();
  void read_pad_token();
  void read_attention_scale();

  Json rope_of_full_attention(const std::string& key, const Json& by_layer_type);
  Json rope_settings();
  void read_rope();
  static void check_yarn(const Json& rope);
  void round_rope_up(double base);

  void read_patterns();
  void read_pattern(const std::string& option);
  bool read_regular_windows(const std::string& blocks, const std::string& key);

  Json given_, family_;
  Config config_;
};

}  // namespace depthscope::hub
