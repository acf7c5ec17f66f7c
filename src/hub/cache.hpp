// What is kept from one command to the next: tokenised texts, the digests of large files, and the
// folders of downloads. All of it can be made again, so the cache may be deleted at any time.
#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

namespace depthscope::hub {

// DEPTHSCOPE_CACHE, or else the folder depthscope in the user's cache.
std::filesystem::path cache_folder();

// One line of text for each key; empty if there is none. A cache that cannot be written is no
// error.
std::string recalled(const std::string& key);
void remember(const std::string& key, const std::string& line);

// compute(), which reads `bytes` bytes. It is remembered if that is slow.
std::string cached_scan(const std::string& key, int64_t bytes,
                        const std::function<std::string()>& compute);

// A file of the cache, and how it is made.
struct Product {
  std::filesystem::path file;
  std::string name;  // of its sources, for messages
  std::vector<std::filesystem::path> sources;
  std::function<bool()> sources_are_same;  // as when the file was named after their digests
  std::function<std::string()> make;       // writes the file, and returns one line about it
  std::function<std::string()> digest;     // of the file as it is now; may throw an InputError
};

// Makes the file, unless it still has the digest that it was made with. Returns the line about it.
// Throws an InputError if a source changes meanwhile.
std::string ensure_cached(const Product& product);

}  // namespace depthscope::hub
