#include "hub/token_layout.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstring>
#include <optional>

#include "base/error.hpp"
#include "base/names.hpp"

namespace depthscope::hub {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view kNpyMagic = "\x93NUMPY";
constexpr int64_t kHeadBytes = 1 << 16;
constexpr const char* kSayTheType = "give --token-type uint8, uint16, uint32 or uint64";

template <class Number>
Number number_at(std::string_view bytes, size_t index) {
  Number number = 0;
  if (bytes.size() / sizeof(Number) > index) {
    std::memcpy(&number, bytes.data() + index * sizeof(Number), sizeof(Number));
  }
  return number;
}

// The header is a Python dictionary. This is what follows a key's colon, up to `end`.
std::string_view npy_field(std::string_view header, const std::string& key, char end) {
  const size_t at = header.find("'" + key + "':");
  if (at == std::string_view::npos) return {};
  const std::string_view rest = header.substr(at + key.size() + 3);
  return trimmed(rest.substr(0, rest.find(end)));
}

TokenLayout parse_npy(std::string_view head, int64_t file_bytes, const std::string& name) {
  // After the magic come two bytes of version, and the header's length in two bytes or in four.
  if (head.size() < 12 || head[6] < 1 || head[6] > 3) {
    throw InputError(name + " is damaged: it is not a NumPy array, as numpy.save writes one");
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
  uint64_t axes = 0, last_axis = 0;
  for (const std::string& item : comma_list(shape.substr(1))) {
    uint64_t size = 0;
    std::from_chars(item.data(), item.data() + item.size(), size);
    if (item.empty()) continue;
    count *= double(size);
    last_axis = size;
    ++axes;
  }
  if (count * layout.id_bytes != double(file_bytes - layout.start)) {
    throw InputError(fmt::format(
        "{} is damaged or cut short: its header lists {:.0f} bytes of ids, but {} follow it", name,
        count * layout.id_bytes, file_bytes - layout.start));
  }
  layout.count = static_cast<int64_t>(count);
  if (axes > 1 && count > 0) layout.row_length = static_cast<int64_t>(last_axis);
  return layout;
}

// The shards of llm.c and modded-nanogpt start with 256 int32: a magic number, a version, the
// number of ids, and zeros.
std::optional<TokenLayout> parse_llm_c(std::string_view head, const PinnedFile& file) {
  constexpr int32_t kMagic16 = 20240520, kMagic32 = 20240801;
  const auto magic = number_at<int32_t>(head, 0);
  if (magic != kMagic16 && magic != kMagic32) return std::nullopt;
  const TokenLayout layout{1024, number_at<uint32_t>(head, 2), magic == kMagic16 ? 2 : 4};
  if (layout.start + layout.count * layout.id_bytes == file.size()) return layout;
  throw InputError(
      fmt::format("{} is damaged or cut short: its llm.c header lists {} ids, but it has {} bytes",
                  file.name(), layout.count, file.size()));
}

// The index of Megatron and fairseq has nine bytes of magic, eight of version, and a code for the
// type.
std::optional<TokenLayout> type_in_index(const PinnedFile& file, std::filesystem::path path) {
  if (!is_regular_file(path.replace_extension(".idx"))) return std::nullopt;
  const PinnedFile index(file.name() + ", with the index", path);
  const std::string head = index.text(0, std::min<int64_t>(index.size(), 18));
  constexpr std::array kBytesByCode{0, 1, 1, 2, 4, 8, 0, 0, 2, 4, 8};  // 6 and 7 are floats
  const size_t code = number_at<uint8_t>(head, 17);
  if (!head.starts_with("MMIDIDX\0\0"sv) || code >= kBytesByCode.size() ||
      kBytesByCode[code] == 0) {
    throw InputError(
        fmt::format("{} is no memory-mapped index of integers, so {}", index.name(), kSayTheType));
  }
  return TokenLayout{.id_bytes = kBytesByCode[code], .is_signed = code >= 2 && code <= 5};
}

void refuse_other_formats(std::string_view head, const std::string& name) {
  for (const std::string_view magic : {"PK\3\4"sv, "\x1f\x8b\x08"sv, "\x28\xb5\x2f\xfd"sv}) {
    if (!head.starts_with(magic)) continue;
    throw InputError(name +
                     " is compressed, or was written by torch.save; save the ids with numpy.save");
  }
  const auto is_control = [](unsigned char c) { return c < '\t' || (c > '\r' && c < ' '); };
  if (!head.empty() && std::ranges::none_of(head, is_control)) {
    throw InputError(name + " holds text, not token ids; give text as --data");
  }
}

// Read as 16-bit words, wider ids show as small numbers in every second place, since no id reaches
// 2²⁰. A vocabulary of 16 tokens has such numbers in every place.
int type_by_content(std::string_view head, const std::string& name) {
  std::array<uint16_t, 4> largest{};  // of the words in each place of eight bytes
  for (size_t i = 0; i < head.size() / 2; ++i) {
    largest[i % 4] = std::max(largest[i % 4], number_at<uint16_t>(head, i));
  }
  constexpr uint16_t kMostHigh = kMostTokenId >> 16;
  const uint16_t low = std::max(largest[0], largest[2]), high = std::max(largest[1], largest[3]);
  if (low > 0 && (high == 0 || (high <= kMostHigh && low > UINT8_MAX))) {
    return largest[2] == 0 && largest[3] == 0 ? 8 : 4;
  }
  if (low == high || (low > 0 && (high > kMostHigh || low <= kMostHigh))) return 2;
  throw InputError(fmt::format(
      "{} does not show the type of its ids; if they are little-endian, {}", name, kSayTheType));
}

}  // namespace

TokenLayout layout_of(const PinnedFile& file, const std::filesystem::path& path, int id_bytes) {
  const std::string head = file.text(0, std::min(file.size(), kHeadBytes));
  if (head.starts_with(kNpyMagic)) return parse_npy(head, file.size(), file.name());
  if (const auto layout = parse_llm_c(head, file)) return *layout;
  const std::string extension = folded(path.extension().string());
  if (extension == ".idx") {
    throw InputError(file.name() + " is an index; give the .bin file beside it");
  }
  TokenLayout layout{.id_bytes = id_bytes};
  if (id_bytes == 0) {
    if (extension != ".bin" && extension != ".npy") {
      throw InputError(
          fmt::format("{} must be a .npy or a .bin of token ids; give text as --data, "
                      "and for bare ids {}",
                      file.name(), kSayTheType));
    }
    const std::optional<TokenLayout> indexed = type_in_index(file, path);
    if (!indexed) refuse_other_formats(head, file.name());
    layout = indexed ? *indexed : TokenLayout{.id_bytes = type_by_content(head, file.name())};
    if (extension == ".npy") {
      throw InputError(
          fmt::format("{} is not a NumPy array. If it holds bare ids, as OLMo's files "
                      "do, give their type; they look like --token-type uint{}",
                      file.name(), 8 * layout.id_bytes));
    }
  }
  if (file.size() % layout.id_bytes != 0) {
    throw InputError(fmt::format("{} has {} bytes, which is no whole number of {}-bit ids",
                                 file.name(), file.size(), 8 * layout.id_bytes));
  }
  layout.count = file.size() / layout.id_bytes;
  return layout;
}

}  // namespace depthscope::hub
