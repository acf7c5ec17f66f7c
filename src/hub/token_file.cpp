#include "hub/token_file.hpp"

#include <fmt/format.h>
#include <sys/resource.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <sstream>
#include <vector>

#include "base/digest.hpp"
#include "base/error.hpp"
#include "base/names.hpp"
#include "hub/cache.hpp"
#include "hub/corpus.hpp"

namespace depthscope::hub {
namespace {

template <class Id>
void widen_ids(const unsigned char* bytes, std::span<int32_t> ids) {
  for (size_t i = 0; i < ids.size(); ++i) {
    Id id = 0;
    std::memcpy(&id, bytes + i * sizeof(Id), sizeof(Id));
    ids[i] = uint64_t{id} <= kMostTokenId ? static_cast<int32_t>(id) : -1;
  }
}

std::vector<std::filesystem::path> shards_in(const std::string& origin,
                                             const std::filesystem::path& path) {
  std::vector<std::filesystem::path> files = files_of(origin, path);
  if (!is_directory(path)) return files;
  std::erase_if(files, [](const std::filesystem::path& file) {
    const std::string extension = folded(file.extension().string());
    return extension != ".bin" && extension != ".npy";
  });
  if (files.empty()) {
    throw InputError(fmt::format("{} '{}' holds no .bin or .npy file", origin, path.string()));
  }
  // Every shard stays open, and a corpus may have more than the usual limit of 1,024.
  if (rlimit limit{}; getrlimit(RLIMIT_NOFILE, &limit) == 0) {
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &limit);
  }
  return files;
}

}  // namespace

TokenFile::TokenFile(const std::string& origin, const std::filesystem::path& path, int id_bytes)
    : name_(fmt::format("{} '{}'", origin, path.string())) {
  std::string key = "ids ";
  for (const std::filesystem::path& file : shards_in(origin, path)) {
    const Shard& shard = shards_.emplace_back(origin, file, id_bytes, count_);
    count_ += shard.layout.count;
    key += fmt::format("{} {} {}", shard.layout.start, shard.layout.id_bytes, shard.file.version());
  }
  const std::string known = cached_scan(key, 2 * count_, [&] {
    const auto [line, is_valid] = scan();
    if (!is_valid) throw InputError(line);
    for (const Shard& shard : shards_) shard.file.require_unchanged();
    return line;
  });
  std::istringstream(known) >> digest_ >> largest_;
  for (Shard& shard : shards_)
    shard.file.verify_with([this, known] { return scan().first == known; });
}

bool TokenFile::has_rows() const {
  return std::ranges::any_of(shards_,
                             [](const Shard& shard) { return shard.layout.row_length > 0; });
}

int64_t TokenFile::end_of_file(int64_t index) const {
  const Shard& shard = shard_at(index);
  return shard.first + shard.layout.count;
}

auto TokenFile::shard_at(int64_t index) const -> const Shard& {
  return *std::prev(std::ranges::upper_bound(shards_, index, {}, &Shard::first));
}

std::pair<std::string, bool> TokenFile::scan() const {
  Digest hash;
  int32_t largest = 0;
  std::vector<int32_t> part(1 << 16);
  for (int64_t first = 0; first < count(); first += std::ssize(part)) {
    const std::span ids(part.data(), std::min(count() - first, std::ssize(part)));
    read(first, ids, false);
    const auto [least, most] = std::ranges::minmax(ids);
    if (least < 0) {
      const int64_t index = first + (std::ranges::find(ids, least) - ids.begin());
      const Shard& shard = shard_at(index);
      return {fmt::format("{}: the {}-bit id at index {} is not from 0 to {}", shard.file.name(),
                          8 * shard.layout.id_bytes, index - shard.first, kMostTokenId),
              false};
    }
    largest = std::max(largest, most);
    hash.add_words({reinterpret_cast<const char*>(ids.data()), ids.size_bytes()});
  }
  return {fmt::format("{} {}", hash.hex(), largest), true};
}

void TokenFile::read_ids(int64_t first, std::span<int32_t> ids) const { read(first, ids, true); }

void TokenFile::read(int64_t first, std::span<int32_t> ids, bool verifies) const {
  while (!ids.empty()) {
    const Shard& shard = shard_at(first);
    const int64_t count = std::min(std::ssize(ids), end_of_file(first) - first);
    shard.read(first - shard.first, ids.first(count));
    if (verifies) shard.file.require_unchanged();
    first += count;
    ids = ids.subspan(count);
  }
}

void TokenFile::Shard::read(int64_t index, std::span<int32_t> ids) const {
  std::array<unsigned char, 1 << 15> bytes;
  const int width = layout.id_bytes;
  const auto widen = width == 1   ? widen_ids<uint8_t>
                     : width == 2 ? widen_ids<uint16_t>
                     : width == 4 ? widen_ids<uint32_t>
                                  : widen_ids<uint64_t>;
  for (size_t done = 0; done < ids.size(); done += bytes.size() / width) {
    const std::span part = ids.subspan(done, std::min(ids.size() - done, bytes.size() / width));
    file.read_all(layout.start + (index + int64_t(done)) * width, std::ssize(part) * width,
                  bytes.data());
    widen(bytes.data(), part);
    if (!layout.is_signed || width > 2) continue;
    std::ranges::replace_if(
        part, [&](int32_t id) { return id >> (8 * width - 1) != 0; }, -1);
  }
}

}  // namespace depthscope::hub
