// A config.json of `transformers`, as depthscope's options.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

namespace depthscope::hub {

// A classifier lists its classes twice, and may have 20,000.
inline constexpr int64_t kMostConfigBytes = 1 << 22;

struct ConfigValue {
  std::string text;  // as it would be typed; whoever declares the options checks it
  std::string key;   // that it comes from
};

struct Config {
  std::string name;  // for messages: "--config 'path'"
  std::string family;
  std::map<std::string, ConfigValue> options = {};  // scheme and depth among them
  std::string dropout = {};                         // "attn_pdrop 0.1, …", if it has any
  std::vector<std::string> ignored =
      {};                      // the keys that transformers does not read for this family
  int64_t context_length = 0;  // max_position_embeddings under RoPE, or 0
};

// Both throw one InputError that names every key which asks for what is not built. The keys on how
// weights are stored count only `for_weights`.
Config parse_config(std::string_view json, const std::string& name, bool for_weights = false);
Config read_config(const std::string& origin, const std::filesystem::path& file, bool for_weights);

// YaRN lengthens queries and keys by this much when it stretches the context by `rope_factor`.
double yarn_length(double rope_factor);

}  // namespace depthscope::hub
