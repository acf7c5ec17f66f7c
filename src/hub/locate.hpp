// From what the user typed for a model to its files, which may have to be downloaded.
#pragma once

#include <filesystem>
#include <string>

namespace depthscope::hub {

enum class Need { config, weights, tokenizer, preprocessor };

// "owner/name" or "name", and then perhaps "@revision".
bool is_hub_id(std::string_view text);

// "SmolLM2-135M" for a hub id, a folder of that name, or the config.json in one.
std::string short_name(const std::string& source);

// `source` is an absolute path or a hub id. Returns the path of config.json, tokenizer.json or
// preprocessor_config.json, which need not exist, or for the weights their folder. Messages start
// with `origin`.
std::filesystem::path locate(const std::string& origin, const std::string& source, Need need);

}  // namespace depthscope::hub
