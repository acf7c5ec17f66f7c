#include "hub/token_file.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstring>
#include <sstream>
#include <vector>

#include "base/digest.hpp"
#include "base/error.hpp"
#include "base/names.hpp"
#include "hub/cache.hpp"

namespace depthscope::hub {
namespace {

constexpr std::string_view kNpyMagic = "\x93NUMPY";
constexpr int64_t kMostNpyHeader = 1 << 14;

// The header is a Python dictionary. This is what follows a key's colon, up to `end`.
std::string_view npy_field(std::string_view header, const std::string& key, char end) {
  const size_t at = header.find("'" + key + "':");
  if (at == std::string_view::npos) return {};
  const std::string_view rest = header.substr(at + key.size() + 3);
  return trimmed(rest.substr(0, rest.find(end)));
}

template <class Id>
void widen_ids(const unsigned char* bytes, std::span<int32_t> ids) {
  for (size_t i = 0; i < ids.size(); ++i) {
    Id id = 0;
    std::memcpy(&id, bytes + i * sizeof(Id), sizeof(Id));
    ids[i] = uint64_t{id} <= kMostTokenId ? static_cast<int32_t>(id) : -1;
  }
}

}  // namespace

TokenLayout parse_npy(std::string_view head, int64_t file_bytes, const std::string& name) {
  // After the magic come two bytes of version, and the header's length in two bytes or in four.
  if (head.size() < 12 || !head.starts_with(kNpyMagic) || head[6] < 1 || head[6] > 3) {
    throw InputError(name + " is not a NumPy array, as numpy.save writes one");
  }
  const size_t length_bytes = head[6] == 1 ? 2 : 4;
  uint32_t length = 0;
  std::memcpy(&length, head.data() + 8, length_bytes);
  TokenLayout layout{int64_t(8 + length_bytes + length)};
  if (layout.start > std::ssize(head))
    throw InputError(name + " is damaged: its header has no end");
  const std::string_view header = head.substr(8 + length_bytes, length);

  const std::string_view type = npy_field(header, "descr", ',');  // such as '<u2'
  const auto has = [&](size_t at, std::string_view allowed) {
    return allowed.find(type[at]) != std::string_view::npos;
  };
  if (type.size() != 5 || !has(1, "<|") || !has(2, "iu") || !has(3, "1248")) {
    throw InputError(name + " must hold little-endian integers; save it with .astype('int32')");
  }
  layout.is_signed = type[2] == 'i';
  layout.id_bytes = type[3] - '0';

  std::string_view shape = npy_field(header, "shape", ')');
  if (!shape.starts_with('(')) throw InputError(name + " is damaged: its header has no shape");
  if (npy_field(header, "fortran_order", ',') != "False") {
    throw InputError(
        name + " is stored in column-major (Fortran) order; save it with numpy.ascontiguousarray");
  }
  double count = 1;
  for (const std::string& item : comma_list(shape.substr(1))) {
    uint64_t size = 0;
    std::from_chars(item.data(), item.data() + item.size(), size);
    if (!item.empty()) count *= double(size);
  }
  if (count * layout.id_bytes != double(file_bytes - layout.start)) {
    throw InputError(fmt::format(
        "{} is damaged or cut short: its header lists {:.0f} bytes of ids, but {} follow it", name,
        count * layout.id_bytes, file_bytes - layout.start));
  }
  layout.count = static_cast<int64_t>(count);
  return layout;
}

TokenFile::TokenFile(const std::string& origin, const std::filesystem::path& path)
    : PinnedFile(origin, path) {
  const std::string head = text(0, std::min(size(), kMostNpyHeader));
  const std::string extension = folded(path.extension().string());
  if (extension == ".npy" || head.starts_with(kNpyMagic)) {
    layout_ = parse_npy(head, size(), name());
  } else if (extension != ".bin") {
    throw InputError(name() + " must be a .npy or a .bin of token ids; give text as --data");
  } else if (size() % 2 != 0) {
    throw InputError(name() + " has an odd number of bytes, so it does not hold 16-bit ids");
  } else {
    layout_.count = size() / 2;
  }
  std::istringstream(cached_scan("ids " + version(), size(), [&] { return scan(); })) >> digest_ >>
      largest_;
}

std::string TokenFile::scan() const {
  Digest hash;
  int32_t largest = 0;
  std::vector<int32_t> part(1 << 16);
  for (int64_t first = 0; first < count(); first += std::ssize(part)) {
    const std::span ids(part.data(), std::min(count() - first, std::ssize(part)));
    read_ids(first, ids);
    const auto [least, most] = std::ranges::minmax(ids);
    if (least < 0) {
      throw InputError(fmt::format("{}: the id at index {} is not from 0 to {}", name(),
                                   first + (std::ranges::find(ids, least) - ids.begin()),
                                   kMostTokenId));
    }
    largest = std::max(largest, most);
    hash.add_words({reinterpret_cast<const char*>(ids.data()), ids.size_bytes()});
  }
  require_unchanged();
  return fmt::format("{} {}", hash.hex(), largest);
}

void TokenFile::read_ids(int64_t first, std::span<int32_t> ids) const {
  std::array<unsigned char, 1 << 15> bytes;
  const int width = layout_.id_bytes;
  const auto widen = width == 1   ? widen_ids<uint8_t>
                     : width == 2 ? widen_ids<uint16_t>
                     : width == 4 ? widen_ids<uint32_t>
                                  : widen_ids<uint64_t>;
  for (size_t done = 0; done < ids.size(); done += bytes.size() / width) {
    const std::span part = ids.subspan(done, std::min(ids.size() - done, bytes.size() / width));
    read_all(layout_.start + (first + int64_t(done)) * width, std::ssize(part) * width,
             bytes.data());
    widen(bytes.data(), part);
    if (!layout_.is_signed || width > 2) continue;
    std::ranges::replace_if(
        part, [&](int32_t id) { return id >> (8 * width - 1) != 0; }, -1);
  }
}

}  // namespace depthscope::hub
