// A config.json of `transformers`, as depthscope's options.
#pragma once

#include <filesystem>
#include <map>
#include <string>

namespace depthscope::hub {

struct ConfigValue {
  std::string text;  // as it would be typed; whoever declares the options checks it
  std::string key;   // that it comes from
};

struct Config {
  std::string name;  // for messages: "--config 'path'"
  std::string family;
  std::map<std::string, ConfigValue> options = {};  // scheme and depth among them
  std::string dropout = {};                         // "attn_pdrop 0.1, …", if it has any
};

// Both throw an InputError that names any key which is unknown, or asks for what is not built.
Config parse_config(std::string_view json, const std::string& name);
Config read_config(const std::string& origin, const std::filesystem::path& file);

}  // namespace depthscope::hub
