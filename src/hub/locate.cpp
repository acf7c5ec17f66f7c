#include "hub/locate.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <cstdlib>
#include <sstream>

#include "base/error.hpp"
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

// The hub is asked once, so that later commands need neither Python nor a network.
fs::path download(const std::string& origin, const std::string& id, Need need) {
  const char* const what = std::array{"config", "weights", "tokenizer"}.at(size_t(need));
  std::string key = fmt::format("{} of {}", what, id);
  for (const char* variable : {"HF_ENDPOINT", "HF_HOME", "HF_HUB_CACHE"}) {
    const char* const value = std::getenv(variable);
    key += fmt::format(" {}", value != nullptr ? value : "");
  }
  std::istringstream known(recalled(key));
  uintmax_t bytes = 0;
  std::string folder;
  if (std::getline(known >> bytes >> std::ws, folder) && bytes_in(folder) >= bytes) return folder;
  folder = ask_python(fmt::format("{} '{}'", origin, id), {"download", what, id});
  remember(key, fmt::format("{} {}", bytes_in(folder), folder));
  return folder;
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
  if (need != Need::weights) {
    const char* const file = need == Need::config ? "config.json" : "tokenizer.json";
    return fs::is_directory(path) ? path / file : path;
  }
  if (fs::is_directory(path)) return path;
  throw InputError(
      fmt::format("{}: '{}' is a file; give the folder that holds config.json and the safetensors",
                  origin, source));
}

}  // namespace depthscope::hub
