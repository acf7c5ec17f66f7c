#include "hub/cache.hpp"

#include <cstdlib>
#include <fstream>

#include "base/digest.hpp"

namespace depthscope::hub {
namespace {

constexpr int64_t kSlowToScan = 16 << 20;

std::filesystem::path entry_of(const std::string& key) {
  return cache_folder() / "known" / digest(key);
}

}  // namespace

std::filesystem::path cache_folder() {
  for (const auto& [variable, folder] : {std::pair("DEPTHSCOPE_CACHE", ""),
                                         {"XDG_CACHE_HOME", "depthscope"},
                                         {"HOME", ".cache/depthscope"}}) {
    const char* const start = std::getenv(variable);
    if (start != nullptr && *start != '\0') return std::filesystem::path(start) / folder;
  }
  return ".depthscope-cache";
}

// The second line is a checksum, so that an entry which is half written counts as none.
std::string recalled(const std::string& key) {
  std::ifstream entry(entry_of(key));
  std::string line, checksum;
  std::getline(std::getline(entry, line), checksum);
  return checksum == digest(line + key) ? line : "";
}

void remember(const std::string& key, const std::string& line) {
  std::error_code ignored;
  std::filesystem::create_directories(entry_of(key).parent_path(), ignored);
  std::ofstream(entry_of(key)) << line << '\n' << digest(line + key) << '\n';
}

std::string cached_scan(const std::string& key, int64_t bytes,
                        const std::function<std::string()>& compute) {
  if (bytes < kSlowToScan) return compute();
  std::string line = recalled(key);
  if (line.empty()) remember(key, line = compute());
  return line;
}

}  // namespace depthscope::hub
