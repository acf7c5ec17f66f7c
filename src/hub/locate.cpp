#include "hub/locate.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <cstdlib>
#include <map>
#include <sstream>

#include "base/error.hpp"
#include "base/names.hpp"
#include "hub/cache.hpp"
#include "hub/python.hpp"

namespace depthscope::hub {
namespace {

namespace fs = std::filesystem;

// This falls if a download is deleted.
uintmax_t bytes_in(const fs::path& folder) {
  std::error_code gone;
  uintmax_t bytes = 0;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, gone)) {
    bytes += entry.is_regular_file(gone) ? entry.file_size(gone) : 0;
  }
  return bytes;
}

// The hub is asked once, so that later commands need neither Python nor a network. The first answer
// fixes the commit for all of the model's files.
fs::path download(const std::string& origin, const std::string& id, Need need) {
  const char* const what =
      std::array{"config", "weights", "tokenizer", "preprocessor"}.at(size_t(need));
  std::string model = id;
  for (const char* variable : {"HF_ENDPOINT", "HF_HOME", "HF_HUB_CACHE"}) {
    const char* const value = std::getenv(variable);
    model += fmt::format(" {}", value != nullptr ? value : "");
  }
  static std::map<std::string, std::string> commits;  // for when the cache cannot be written
  std::string& commit = commits.try_emplace(model, recalled("commit of " + model)).first->second;
  const auto key = [&] { return fmt::format("{} of {} at {}", what, model, commit); };
  std::istringstream known(recalled(key()));
  uintmax_t bytes = 0;
  std::string folder;
  if (std::getline(known >> bytes >> std::ws, folder) && bytes_in(folder) >= bytes) return folder;
  const std::string pinned = commit.empty() ? id : id.substr(0, id.find('@')) + "@" + commit;
  folder = ask_python(fmt::format("{} '{}'", origin, id), {"download", what, pinned});
  remember("commit of " + model, commit = fs::path(folder).filename().string());
  remember(key(), fmt::format("{} {}", bytes_in(folder), folder));
  return folder;
}

bool holds_weights(const fs::path& file) {
  constexpr std::array kEndings{".pt", ".pth", ".bin", ".ckpt", ".safetensors", ".gguf"};
  return std::ranges::count(kEndings, folded(file.extension().string())) > 0;
}

}  // namespace

bool is_hub_id(std::string_view text) {
  const auto is_allowed = [](unsigned char c) {
    return std::isalnum(c) != 0 || std::string_view("-_./@").find(char(c)) != std::string::npos;
  };
  const std::string_view name = text.substr(0, text.find('@'));
  return !name.empty() && std::isalnum(static_cast<unsigned char>(name.front())) != 0 &&
         std::ranges::all_of(text, is_allowed) && std::ranges::count(name, '/') <= 1 &&
         !name.ends_with('/') && !name.ends_with(".json");
}

std::string short_name(const std::string& source) {
  const fs::path path = source;
  const bool is_usual_file =
      path.filename() == "config.json" || path.filename() == "tokenizer.json";
  return (is_usual_file ? path.parent_path() : path).filename().string();
}

fs::path locate(const std::string& origin, const std::string& source, Need need) {
  fs::path path = source.starts_with('/') ? fs::path(source) : download(origin, source, need);
  if (!fs::exists(path)) throw InputError(fmt::format("{}: '{}' does not exist", origin, source));
  const bool is_folder = fs::is_directory(path);
  if (!is_folder && (need == Need::weights || holds_weights(path))) {
    throw InputError(fmt::format(
        "{}: '{}' is a single file; give a folder with config.json and safetensors, as "
        "save_pretrained writes it. Pickled weights, such as .pt files, are never loaded",
        origin, source));
  }
  const bool reads_adapter =
      need == Need::weights || (need == Need::config && !exists(path / "config.json"));
  if (is_folder && reads_adapter && exists(path / "adapter_config.json")) {
    throw InputError(fmt::format(
        "{} '{}' holds an adapter, such as LoRA; merge it into its base model with peft's "
        "merge_and_unload(), and save the result in a folder of its own",
        origin, source));
  }
  if (!is_folder || need == Need::weights) return path;
  if (need == Need::preprocessor) return path / "preprocessor_config.json";
  return path / (need == Need::config ? "config.json" : "tokenizer.json");
}

}  // namespace depthscope::hub
