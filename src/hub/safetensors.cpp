#include "hub/safetensors.hpp"

#include <fmt/format.h>

#include <Eigen/Core>
#include <algorithm>
#include <bit>
#include <set>

#include "base/digest.hpp"
#include "base/error.hpp"
#include "hub/cache.hpp"
#include "hub/json_file.hpp"

namespace depthscope::hub {
namespace {

static_assert(std::endian::native == std::endian::little, "the files are little-endian");

constexpr int64_t kMostHeaderBytes = 16 << 20;
constexpr size_t kMostShards = 1000;

// Empty unless all are whole numbers from 0 to 2^62.
std::optional<std::vector<int64_t>> sizes_in(const Json& entry, const char* key) {
  const auto is_size = [](const Json& item) {
    return item.is_number_unsigned() && item.get<uint64_t>() <= uint64_t{1} << 62;
  };
  const auto list = entry.find(key);
  if (list == entry.end() || !list->is_array()) return std::nullopt;
  if (!std::all_of(list->begin(), list->end(), is_size)) return std::nullopt;
  return list->get<std::vector<int64_t>>();
}

StoredTensor tensor_of(const std::string& tensor_name, const Json& entry, const std::string& name) {
  const auto shape = sizes_in(entry, "shape"), offsets = sizes_in(entry, "data_offsets");
  if (!shape || !offsets || offsets->size() != 2 || offsets->back() < offsets->front() ||
      !entry.contains("dtype") || !entry["dtype"].is_string()) {
    throw InputError(fmt::format("{} is damaged: the tensor {} is described as {}", name,
                                 shown(tensor_name), shown(entry)));
  }
  StoredTensor tensor{tensor_name, entry["dtype"].get<std::string>()};
  tensor.shape = *shape;
  tensor.offset = offsets->front();
  tensor.bytes = offsets->back() - offsets->front();
  if (tensor.dtype == "F32") tensor.element = Element::float32;
  if (tensor.dtype == "F16") tensor.element = Element::float16;
  if (tensor.dtype == "BF16") tensor.element = Element::bfloat16;
  auto needed = double(tensor.element_bytes());
  for (const int64_t size : tensor.shape) needed *= double(size);
  if (tensor.element != Element::other && needed != double(tensor.bytes)) {
    throw InputError(
        fmt::format("{} is damaged: the tensor {} has {} bytes, which is not {} of the shape {}",
                    name, shown(tensor_name), tensor.bytes, tensor.dtype, shown(tensor.shape)));
  }
  return tensor;
}

template <class Stored>
Eigen::ArrayXf read_as(const StoredTensor& tensor, int64_t first, int64_t count) {
  Eigen::Array<Stored, Eigen::Dynamic, 1> stored(count);
  const int64_t bytes = tensor.element_bytes();
  tensor.file->read_all(tensor.offset + first * bytes, count * bytes, stored.data());
  return stored.template cast<float>();
}

Eigen::ArrayXf values_of(const StoredTensor& tensor, int64_t first, int64_t count) {
  if (tensor.element == Element::float32) return read_as<float>(tensor, first, count);
  return tensor.element == Element::float16 ? read_as<Eigen::half>(tensor, first, count)
                                            : read_as<Eigen::bfloat16>(tensor, first, count);
}

}  // namespace

std::vector<StoredTensor> parse_header(std::string_view header, int64_t data_bytes,
                                       const std::string& name) {
  const Json entries = parse_object(header, name + " is damaged: its header");
  std::vector<StoredTensor> tensors;
  tensors.reserve(entries.size());
  for (const auto& entry : entries.items()) {
    if (entry.key() != "__metadata__")
      tensors.push_back(tensor_of(entry.key(), entry.value(), name));
  }
  std::ranges::sort(tensors, {},
                    [](const StoredTensor& t) { return std::pair(t.offset, t.bytes); });
  int64_t end = 0;
  for (const StoredTensor& tensor : tensors) {
    if (tensor.offset != end) {
      throw InputError(fmt::format("{} is damaged: the tensor {} starts at byte {}, and not at {}",
                                   name, shown(tensor.name), tensor.offset, end));
    }
    end += tensor.bytes;
  }
  if (end != data_bytes) {
    throw InputError(fmt::format("{} is {}: its header lists {} bytes of tensors, but {} follow it",
                                 name, end > data_bytes ? "cut short" : "damaged", end,
                                 data_bytes));
  }
  return tensors;
}

Safetensors::Safetensors(const std::string& origin, const std::filesystem::path& folder) {
  if (exists(folder / "model.safetensors")) {
    add_file(origin, folder / "model.safetensors");
    hides_shards_ = exists(folder / "model.safetensors.index.json");
  } else if (exists(folder / "model.safetensors.index.json")) {
    add_shards(origin, folder / "model.safetensors.index.json");
  } else {
    const bool has_pickle =
        exists(folder / "pytorch_model.bin") || exists(folder / "pytorch_model.bin.index.json");
    throw InputError(fmt::format(
        "{}: '{}' has no model.safetensors or model.safetensors.index.json{}", origin,
        folder.string(),
        has_pickle ? "; pytorch_model.bin is a pickle, which could run code, so save the model "
                     "again with save_pretrained"
                   : ""));
  }
  std::string key = "weights ";
  int64_t bytes = 0;
  for (const PinnedFile& file : files_) {
    key += file.version();
    bytes += file.size();
  }
  digest_ = cached_scan(key, bytes, [&] {
    std::string digest = scan();
    for (const PinnedFile& file : files_) file.require_unchanged();
    return digest;
  });
  for (PinnedFile& file : files_) file.verify_with([this] { return scan() == digest_; });
}

void Safetensors::add_file(const std::string& origin, const std::filesystem::path& path) {
  const PinnedFile& file = files_.emplace_back(origin, path);
  uint64_t length = 0;
  const int64_t rest = file.size() - int64_t{sizeof(length)};
  if (rest < 0) throw InputError(fmt::format("{} is cut short: it has no header", file.name()));
  file.read_all(0, sizeof(length), &length);
  if (length > uint64_t(std::min(rest, kMostHeaderBytes))) {
    if (file.text(0, sizeof(length)) == "version ") {
      throw InputError(file.name() +
                       " is only a Git LFS pointer; fetch the real file with 'git lfs pull'");
    }
    throw InputError(fmt::format(
        "{} is damaged or cut short: it claims a header of {} bytes, but has room for {}, and at "
        "most {} MiB are allowed",
        file.name(), length, rest, kMostHeaderBytes >> 20));
  }
  const auto header_bytes = static_cast<int64_t>(length);
  for (StoredTensor& tensor :
       parse_header(file.text(sizeof(length), header_bytes), rest - header_bytes, file.name())) {
    tensor.offset += int64_t{sizeof(length)} + header_bytes;
    tensor.file = &file;
    if (tensors_.emplace(tensor.name, tensor).second) continue;
    throw InputError(fmt::format("{} has the tensor {}, which another shard also has", file.name(),
                                 shown(tensor.name)));
  }
}

void Safetensors::add_shards(const std::string& origin, const std::filesystem::path& index) {
  const std::string name = fmt::format("{} '{}'", origin, index.string());
  const Json shards =
      parse_object(read_text(origin, index, kMostHeaderBytes), name).value("weight_map", Json());
  if (!shards.is_object()) throw InputError(name + " has no weight_map");
  std::set<std::string> files;
  for (const Json& file : shards) {
    const auto is_in_folder = [](const std::string& text) {
      return std::ranges::none_of(text, [](unsigned char c) { return c == '/' || c < ' '; });
    };
    if (!file.is_string() || !is_in_folder(file.get<std::string>())) {
      throw InputError(fmt::format(
          "{} lists {}, which is not the name of a file in the same folder", name, shown(file)));
    }
    files.insert(file.get<std::string>());
  }
  if (files.size() > kMostShards) {
    throw InputError(fmt::format("{} lists more than {} shards", name, kMostShards));
  }
  for (const std::string& file : files) add_file(origin, index.parent_path() / file);
}

std::string Safetensors::scan() const {
  Digest hash;
  std::string part(1 << 18, '\0');
  for (const auto& [name, tensor] : tensors_) {
    hash.add(fmt::format("{} {} {}\n", name, tensor.dtype, tensor.bytes));
    for (int64_t done = 0; done < tensor.bytes; done += std::ssize(part)) {
      const int64_t count = std::min(tensor.bytes - done, std::ssize(part));
      tensor.file->read_all(tensor.offset + done, count, part.data());
      hash.add_words({part.data(), size_t(count)});
    }
  }
  return hash.hex();
}

bool Safetensors::are_equal(const StoredTensor& a, const StoredTensor& b) const {
  if (a.shape != b.shape || a.element == Element::other || b.element == Element::other)
    return false;
  const auto compare = [&] {
    constexpr int64_t kAtOnce = 1 << 16;
    const int64_t size = a.bytes / a.element_bytes();
    for (int64_t first = 0; first < size; first += kAtOnce) {
      const int64_t count = std::min(size - first, kAtOnce);
      if ((values_of(a, first, count) != values_of(b, first, count)).any()) return "differ";
    }
    return "equal";
  };
  return cached_scan(fmt::format("{} and {} of {}", a.name, b.name, digest_), a.bytes, compare) ==
         "equal";
}

}  // namespace depthscope::hub
