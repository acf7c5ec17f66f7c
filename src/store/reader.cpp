#include "store/reader.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <iterator>
#include <optional>
#include <set>
#include <sstream>

#include "base/error.hpp"
#include "store/chunks.hpp"
#include "store/hdf5.hpp"
#include "store/text.hpp"

namespace depthscope::store {
namespace {

namespace fs = std::filesystem;
using h5::check;
using h5::Id;

// A file that was repacked with deflate holds at most this many bytes in each of its own.
constexpr double kMostCompression = 1032;

// Nothing for kinds that the format does not use, which a notebook may have added.
std::optional<Attribute> read_attribute(hid_t object, const std::string& name) {
  const Id attribute(H5Aopen(object, name.c_str(), H5P_DEFAULT));
  if (H5Sget_simple_extent_npoints(Id(H5Aget_space(attribute))) != 1) return std::nullopt;
  const Id type(H5Aget_type(attribute));
  const auto number = [&](auto value) {
    check(H5Aread(attribute, h5::native_type<decltype(value)>(), &value));
    return value;
  };
  if (H5Tget_class(type) == H5T_INTEGER) return number(int64_t{});
  if (H5Tget_class(type) == H5T_FLOAT) return number(double{});
  if (H5Tget_class(type) != H5T_STRING) return std::nullopt;
  h5::TextBuffer text(type, 1);
  check(H5Aread(attribute, type, text.data()));
  return text.at(0);
}

herr_t collect_name(hid_t /*object*/, const char* name, const H5A_info_t* /*info*/, void* names) {
  static_cast<std::vector<std::string>*>(names)->emplace_back(name);
  return 0;
}

std::string scale_name(hid_t scale) {
  std::array<char, 256> name{};
  H5DSget_scale_name(scale, name.data(), name.size());
  return name.data();
}

struct Dataset {
  Id id;
  Shape shape;
  size_t count = 1;
};

// Consecutive rows of a dataset.
struct Rows {
  int64_t first = 0;
  int64_t count = 0;
  std::vector<double> values;

  bool holds(int64_t row) const { return row >= first && row - first < count; }
  std::vector<double> at(int64_t row) const {
    const int64_t size = std::ssize(values) / count;
    return {values.begin() + (row - first) * size, values.begin() + (row - first + 1) * size};
  }
};

// The rows that share their chunks with `row`.
Rows read_rows_around(const Dataset& dataset, int64_t row) {
  if (dataset.count == 0) return {row, 1, {}};
  h5::Sizes sizes(dataset.shape.begin(), dataset.shape.end());
  const auto per_chunk = static_cast<int64_t>(h5::chunk_shape(sizes, sizeof(double))[0]);
  const int64_t first = row - row % per_chunk;
  const int64_t count = std::min(per_chunk, dataset.shape[0] - first);
  Rows rows{first, count, std::vector<double>(dataset.count / dataset.shape[0] * count)};
  h5::Sizes start(sizes.size());
  start[0] = first;
  sizes[0] = count;
  const Id source(H5Dget_space(dataset.id));
  check(H5Sselect_hyperslab(source, H5S_SELECT_SET, start.data(), nullptr, sizes.data(), nullptr));
  const Id target(H5Screate_simple(static_cast<int>(sizes.size()), sizes.data(), nullptr));
  check(H5Dread(dataset.id, H5T_NATIVE_DOUBLE, target, source, H5P_DEFAULT, rows.values.data()));
  return rows;
}

bool has_checksum(const Dataset& dataset) {
  return H5Pget_filter_by_id2(Id(H5Dget_create_plist(dataset.id)), H5Z_FILTER_FLETCHER32, nullptr,
                              nullptr, nullptr, 0, nullptr, nullptr) >= 0;
}

bool has_filters(const Dataset& dataset) {
  return check(H5Pget_nfilters(Id(H5Dget_create_plist(dataset.id)))) > 0;
}

}  // namespace

struct Reader::File {
  ~File() {
    const auto held = h5::lock();
    opened.clear();
    id = Id();
  }

  InputError refusal(const std::string& reason) const {
    return InputError{fmt::format("'{}' {}", path.string(), reason)};
  }

  template <class Calls>
  auto locked(const Calls& calls) const {
    const auto held = h5::lock();
    try {
      return calls();
    } catch (const h5::Error& error) {
      throw refusal(fmt::format("is truncated, damaged or not a run file ({})", error.what()));
    }
  }

  bool has(const std::string& name) const {
    // H5Lexists fails, instead of saying no, if a group on the way is missing.
    for (size_t end = name.find('/', 1);; end = name.find('/', end + 1)) {
      if (check(H5Lexists(id, name.substr(0, end).c_str(), H5P_DEFAULT)) == 0) return false;
      if (end == std::string::npos) return true;
    }
  }

  // Of a dataset of labels; any other dataset, and one of format 1, has to stand for itself.
  std::string checked_copy(const std::string& name) const {
    return has(h5::kLabelGroup + name) ? h5::kLabelGroup + name : name;
  }

  // Opening takes longer than reading a small dataset, so each stays open.
  const Dataset& open(const std::string& name) {
    if (opened.contains(name)) return opened.at(name);
    if (!has(name)) throw refusal(fmt::format("has no dataset '{}'", name));
    return opened[name] = measured(Id(H5Dopen2(id, name.c_str(), H5P_DEFAULT)), name);
  }

  // No caller allocates for a shape before it has been held against the size of the file.
  Dataset measured(Id handle, const std::string& name) const {
    Dataset dataset{std::move(handle), {}};
    const Id space(H5Dget_space(dataset.id));
    std::array<hsize_t, H5S_MAX_RANK> sizes{};
    const int rank = check(H5Sget_simple_extent_dims(space, sizes.data(), nullptr));
    double claimed = static_cast<double>(H5Tget_size(Id(H5Dget_type(dataset.id))));
    for (int i = 0; i < rank; ++i) {
      dataset.shape.push_back(static_cast<int64_t>(sizes[i]));
      dataset.count *= sizes[i];
      claimed *= static_cast<double>(std::max<hsize_t>(sizes[i], 1));
    }
    if (claimed > bytes &&
        claimed > bytes * (has_filters(dataset) || dataset.count == 0 ? kMostCompression : 1)) {
      throw refusal(fmt::format("is damaged: '{}' claims {:.3g} bytes of a file of {}", name,
                                claimed, bytes));
    }
    return dataset;
  }

  template <class T>
  void read(const Dataset& dataset, T* values) const {
    h5::for_each_chunk(dataset.id, [&](hid_t in_memory, hid_t in_file, size_t first) {
      check(H5Dread(dataset.id, h5::native_type<T>(), in_memory, in_file, H5P_DEFAULT,
                    values + first));
    });
  }

  // Null if the file has no such attribute.
  const Attribute* find(const std::string& name) {
    if (!attributes.contains(name)) {
      locked([&] {
        if (check(H5Aexists(id, name.c_str())) == 0) return;
        if (auto value = read_attribute(id, name)) attributes[name] = std::move(*value);
      });
    }
    const auto found = attributes.find(name);
    return found == attributes.end() ? nullptr : &found->second;
  }

  template <class T>
  const T& attribute(const std::string& name, const char* kind) {
    const Attribute* found = find(name);
    if (found == nullptr) throw refusal(fmt::format("has no attribute '{}'", name));
    const T* value = std::get_if<T>(found);
    if (value == nullptr) throw refusal(fmt::format("is damaged: '{}' is not {}", name, kind));
    return *value;
  }

  fs::path path;
  double bytes = 0;
  Id id;
  std::map<std::string, Attribute> attributes;  // those read so far
  bool has_all_attributes = false;
  std::map<std::string, Dataset> opened;
  std::map<std::string, Rows> last_rows;  // by dataset
};

Reader::Reader(fs::path path) : file_(std::make_unique<File>()) {
  File& file = *file_;
  file.path = std::move(path);
  std::error_code error;
  file.bytes = static_cast<double>(fs::file_size(file.path, error));
  if (error) throw file.refusal("cannot be read: " + error.message());

  file.locked([&] {
    file.id = Id(H5Fopen(file.path.c_str(), H5F_ACC_RDONLY, h5::file_access()));
    hsize_t bytes = 0;  // again, since another process may have just replaced the file
    check(H5Fget_filesize(file.id, &bytes));
    file.bytes = static_cast<double>(bytes);
  });

  const auto* version = std::get_if<int64_t>(file.find("format_version"));
  if (version == nullptr || *version < 1) {
    throw file.refusal("is an HDF5 file, but not one of depthscope's (no format_version)");
  }
  if (*version > kFormatVersion) {
    throw file.refusal(fmt::format("has format {} and needs a newer depthscope: this one reads {}",
                                   *version, kFormatVersion));
  }
}

Reader::Reader(Reader&&) noexcept = default;
Reader::~Reader() = default;

const fs::path& Reader::path() const { return file_->path; }

const std::map<std::string, Attribute>& Reader::attributes() const {
  if (file_->has_all_attributes) return file_->attributes;
  std::vector<std::string> names;
  file_->locked([&] {
    check(H5Aiterate2(file_->id, H5_INDEX_NAME, H5_ITER_NATIVE, nullptr, collect_name, &names));
  });
  for (const std::string& name : names) file_->find(name);
  file_->has_all_attributes = true;
  return file_->attributes;
}

int64_t Reader::integer(const std::string& attribute) const {
  return file_->attribute<int64_t>(attribute, "an integer");
}

double Reader::number(const std::string& attribute) const {
  if (const auto* whole = std::get_if<int64_t>(file_->find(attribute))) {
    return static_cast<double>(*whole);
  }
  return file_->attribute<double>(attribute, "a number");
}

const std::string& Reader::text(const std::string& attribute) const {
  return file_->attribute<std::string>(attribute, "text");
}

void Reader::verify() const {
  std::vector<std::byte> chunk(h5::kChunkBytes);
  for (const std::string& name : datasets()) {
    file_->locked([&] {
      const bool is_text = H5Tget_class(Id(H5Dget_type(file_->open(name).id))) == H5T_STRING;
      const Dataset& dataset = file_->open(is_text ? file_->checked_copy(name) : name);
      if (!has_checksum(dataset)) return;
      const Id type(H5Dget_type(dataset.id));
      chunk.resize(std::max(chunk.size(), H5Tget_size(type)));
      h5::for_each_chunk(dataset.id, [&](hid_t in_memory, hid_t in_file, size_t /*first*/) {
        check(H5Dread(dataset.id, type, in_memory, in_file, H5P_DEFAULT, chunk.data()));
      });
    });
  }
}

bool Reader::has(const std::string& path) const {
  return file_->locked([&] { return file_->has(path); });
}

std::vector<std::string> Reader::datasets() const {
  return file_->locked([&] {
    const Id root(H5Gopen2(file_->id, "/", H5P_DEFAULT));
    // Sorted here: asked to sort a damaged list, HDF5 1.10 frees wild pointers.
    using Links = std::set<std::pair<int64_t, std::string>>;
    const auto collect = [](hid_t, const char* name, const H5L_info_t* info, void* links) {
      static_cast<Links*>(links)->emplace(info->corder_valid ? info->corder : 0, name);
      return herr_t{0};
    };
    Links links;
    check(H5Literate(root, H5_INDEX_NAME, H5_ITER_NATIVE, nullptr, collect, &links));
    std::vector<std::string> names;
    for (const auto& [order, name] : links) {
      if (!file_->opened.contains(name)) {
        Id object(H5Oopen(root, name.c_str(), H5P_DEFAULT));
        if (H5Iget_type(object) != H5I_DATASET) continue;
        file_->opened[name] = file_->measured(std::move(object), name);
      }
      names.push_back(name);
    }
    return names;
  });
}

Shape Reader::shape(const std::string& path) const {
  Shape shape = file_->locked([&] { return file_->open(path).shape; });
  if (shape.empty()) throw file_->refusal(fmt::format("is damaged: '{}' has no axes", path));
  return shape;
}

std::vector<std::string> Reader::axes(const std::string& dataset) const {
  return file_->locked([&] {
    const Dataset& opened = file_->open(dataset);
    if (check(H5DSis_scale(opened.id)) > 0) return std::vector<std::string>{dataset};
    if (check(H5Aexists(opened.id, h5::kAxisNames)) > 0) {
      const std::optional<Attribute> listed = read_attribute(opened.id, h5::kAxisNames);
      if (const auto* text = listed ? std::get_if<std::string>(&*listed) : nullptr) {
        std::istringstream words(*text);
        return std::vector<std::string>(std::istream_iterator<std::string>(words), {});
      }
    }
    const auto keep_name = [](hid_t, unsigned, hid_t scale, void* name) -> herr_t {
      *static_cast<std::string*>(name) = scale_name(scale);
      return 1;
    };
    std::vector<std::string> names(opened.shape.size());
    for (unsigned i = 0; i < names.size(); ++i) {
      check(H5DSiterate_scales(opened.id, i, nullptr, keep_name, &names[i]));
    }
    return names;
  });
}

template <class T>
std::vector<T> Reader::read(const std::string& path) const {
  return file_->locked([&] {
    const Dataset& dataset = file_->open(path);
    std::vector<T> values(dataset.count);
    file_->read(dataset, values.data());
    return values;
  });
}

template <class T>
void Reader::read_into(const std::string& path, std::span<T> values) const {
  file_->locked([&] {
    const Dataset& dataset = file_->open(path);
    if (dataset.count != values.size()) {
      throw file_->refusal(
          fmt::format("has {} values in '{}', not {}", dataset.count, path, values.size()));
    }
    file_->read(dataset, values.data());
  });
}

template <class T>
void Reader::read_pieces(const std::string& path,
                         const std::function<void(int64_t, std::span<const T>)>& take) const {
  std::vector<T> piece;
  file_->locked([&] {
    const Dataset& dataset = file_->open(path);
    h5::for_each_chunk(dataset.id, [&](hid_t in_memory, hid_t in_file, size_t first) {
      piece.resize(dataset.shape.empty() ? 1 : check(H5Sget_select_npoints(in_file)));
      check(
          H5Dread(dataset.id, h5::native_type<T>(), in_memory, in_file, H5P_DEFAULT, piece.data()));
      take(int64_t(first), piece);
    });
  });
}

template void Reader::read_pieces(
    const std::string&, const std::function<void(int64_t, std::span<const float>)>&) const;
template void Reader::read_pieces(
    const std::string&, const std::function<void(int64_t, std::span<const double>)>&) const;
template std::vector<float> Reader::read(const std::string&) const;
template std::vector<double> Reader::read(const std::string&) const;
template std::vector<int32_t> Reader::read(const std::string&) const;
template std::vector<int64_t> Reader::read(const std::string&) const;
template void Reader::read_into(const std::string&, std::span<float>) const;
template void Reader::read_into(const std::string&, std::span<double>) const;
template void Reader::read_into(const std::string&, std::span<int32_t>) const;
template void Reader::read_into(const std::string&, std::span<int64_t>) const;

std::vector<double> Reader::read_row(const std::string& path, int64_t row) const {
  Rows& last = file_->last_rows[path];
  if (last.holds(row)) return last.at(row);
  Rows rows = file_->locked([&] {
    const Dataset& dataset = file_->open(path);
    if (dataset.shape.empty() || row < 0 || row >= dataset.shape[0]) {
      throw file_->refusal(fmt::format("has no row {} in '{}'", row, path));
    }
    return read_rows_around(dataset, row);
  });
  if (rows.count == 1) return std::move(rows.values);
  last = std::move(rows);
  return last.at(row);
}

std::vector<std::string> Reader::read_strings(const std::string& path) const {
  return file_->locked([&] {
    const Dataset& dataset = file_->open(file_->checked_copy(path));
    const Id type(H5Dget_type(dataset.id));
    if (H5Tget_class(type) != H5T_STRING) {
      throw file_->refusal(fmt::format("is damaged: '{}' is not text", path));
    }
    std::vector<std::string> values(dataset.count);
    if (values.empty()) return values;
    h5::TextBuffer texts(type, dataset.count);
    check(H5Dread(dataset.id, type, H5S_ALL, H5S_ALL, h5::transfer(), texts.data()));
    for (size_t i = 0; i < values.size(); ++i) values[i] = texts.at(i);
    return values;
  });
}

}  // namespace depthscope::store
