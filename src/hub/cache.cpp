#include "hub/cache.hpp"

#include <cstdlib>
#include <fstream>

#include "base/data_file.hpp"
#include "base/digest.hpp"
#include "base/error.hpp"

namespace depthscope::hub {
namespace {

constexpr int64_t kSlowToScan = 16 << 20;

std::filesystem::path entry_of(const std::string& key) {
  return cache_folder() / "known" / digest(key);
}

std::vector<DataFile::Stamp> stamps_of(const Product& product) {
  std::vector<DataFile::Stamp> stamps;
  stamps.reserve(product.sources.size());
  for (const std::filesystem::path& source : product.sources) {
    stamps.push_back(DataFile(product.name, source).stamp());
  }
  return stamps;
}

bool has_digest(const Product& product, const std::string& expected) {
  try {
    return !expected.empty() && product.digest() == expected;
  } catch (const InputError&) {
    return false;  // it is gone or damaged
  }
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

std::string ensure_cached(const Product& product) {
  const std::string key = "made " + product.file.filename().string(), known = recalled(key);
  const size_t space = known.find(' ');
  if (has_digest(product, known.substr(0, space))) return known.substr(space + 1);
  const std::vector<DataFile::Stamp> before = stamps_of(product);
  std::string line = product.make();
  if (stamps_of(product) != before || !product.sources_are_same()) {
    std::filesystem::remove(product.file);
    throw InputError(product.name + " changed while it was being read; repeat the command");
  }
  remember(key, product.digest() + " " + line);
  return line;
}

}  // namespace depthscope::hub
