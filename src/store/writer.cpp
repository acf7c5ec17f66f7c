#include "store/writer.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cstring>
#include <functional>
#include <map>
#include <numeric>

#include "store/chunks.hpp"
#include "store/hdf5.hpp"
#include "store/pending_file.hpp"

namespace depthscope::store {
namespace {

using h5::check;
using h5::Id;

void write_attribute(hid_t object, const std::string& name, const Attribute& value) {
  const auto write = [&](hid_t type, const void* data) {
    const Id scalar(H5Screate(H5S_SCALAR));
    const Id attribute(H5Acreate2(object, name.c_str(), type, scalar, H5P_DEFAULT, H5P_DEFAULT));
    check(H5Awrite(attribute, type, data));
  };
  if (const auto* text = std::get_if<std::string>(&value)) {
    write(h5::string_type(text->size()), text->c_str());
  } else if (const auto* integer = std::get_if<int64_t>(&value)) {
    write(H5T_NATIVE_INT64, integer);
  } else {
    write(H5T_NATIVE_DOUBLE, &std::get<double>(value));
  }
}

Id create_file(const std::filesystem::path& path) {
  const Id creation(H5Pcreate(H5P_FILE_CREATE));
  check(H5Pset_link_creation_order(creation, H5P_CRT_ORDER_TRACKED | H5P_CRT_ORDER_INDEXED));
  check(H5Pset_obj_track_times(creation, false));
  // Attributes stay in the group's header. In a heap, those above 4 KiB would have no checksum.
  check(H5Pset_attr_phase_change(creation, 1000, 0));
  const Id access = h5::file_access();
  // The file begins in the format of HDF5 1.8, since later superblocks have a flag that shuts
  // readers out while a notebook has the file open for writing. Its datasets take the format of
  // 1.10, the first with a checksum on the index of chunks.
  check(H5Pset_libver_bounds(access, H5F_LIBVER_V18, H5F_LIBVER_V110));
  Id file(H5Fcreate(path.c_str(), H5F_ACC_TRUNC, creation, access));
  check(H5Fset_libver_bounds(file, H5F_LIBVER_V110, H5F_LIBVER_V110));
  return file;
}

Id dataset_layout(const h5::Sizes& shape, hid_t type) {
  Id creation(H5Pcreate(H5P_DATASET_CREATE));
  check(H5Pset_obj_track_times(creation, false));
  if (check(H5Tis_variable_str(type)) > 0 || std::ranges::count(shape, 0) > 0) return creation;
  if (shape.empty()) {
    check(H5Pset_layout(creation, H5D_COMPACT));  // in the dataset's header, which has a checksum
    return creation;
  }
  const h5::Sizes chunk = h5::chunk_shape(shape, H5Tget_size(type));
  check(H5Pset_chunk(creation, static_cast<int>(chunk.size()), chunk.data()));
  // A chunk that a crash has filled with zeros passes Fletcher's checksum, which is then 0 too.
  // Deflate at level 0 compresses nothing, but adds a header and a checksum that zeros fail.
  check(H5Pset_deflate(creation, 0));
  check(H5Pset_fletcher32(creation));
  return creation;
}

std::vector<const char*> pointers_to(const std::vector<std::string>& texts) {
  std::vector<const char*> pointers(texts.size());
  std::ranges::transform(texts, pointers.begin(), &std::string::c_str);
  return pointers;
}

}  // namespace

struct Writer::File {
  struct Axis {
    Id scale;
    int64_t size = 0;
    std::vector<std::string> coordinates;
  };

  explicit File(std::filesystem::path path) : pending(std::move(path)) {}
  ~File() {
    const auto held = h5::lock();
    axes.clear();
    id = Id();
  }

  template <class Calls>
  void locked(const Calls& calls) {
    const auto held = h5::lock();
    try {
      calls();
    } catch (const h5::Error& error) {
      throw pending.error(error.what());
    }
  }

  Id write_bytes(const std::string& path, const Shape& shape, hid_t type, const void* values) {
    const h5::Sizes sizes(shape.begin(), shape.end());
    const Id space(H5Screate_simple(static_cast<int>(sizes.size()), sizes.data(), nullptr));
    const Id link(H5Pcreate(H5P_LINK_CREATE));
    check(H5Pset_create_intermediate_group(link, 1));
    Id dataset(
        H5Dcreate2(id, path.c_str(), type, space, link, dataset_layout(sizes, type), H5P_DEFAULT));
    const Id transfer = h5::transfer();
    h5::for_each_chunk(dataset, [&](hid_t in_memory, hid_t in_file, size_t first) {
      check(H5Dwrite(dataset, type, in_memory, in_file, transfer,
                     static_cast<const std::byte*>(values) + first * H5Tget_size(type)));
    });
    return dataset;
  }

  template <class T>
  Id write(const std::string& path, const Shape& shape, std::span<const T> values) {
    if (std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies()) !=
        std::ssize(values)) {
      throw std::logic_error(fmt::format("dataset '{}' of shape [{}] was given {} values", path,
                                         fmt::join(shape, ", "), values.size()));
    }
    if constexpr (std::is_pointer_v<T>) {
      size_t longest = 1;
      for (const char* label : values) longest = std::max(longest, std::strlen(label));
      std::string padded;
      padded.reserve(longest * values.size());
      for (const char* label : values) padded.append(label).append(longest - std::strlen(label), 0);
      write_bytes(h5::kLabelGroup + path, shape, h5::string_type(longest), padded.data());
      return write_bytes(path, shape, h5::string_type(H5T_VARIABLE),
                         static_cast<const void*>(values.data()));
    } else {
      return write_bytes(path, shape, h5::native_type<T>(), values.data());
    }
  }

  template <class T>
  void write_axis(const std::string& name, std::span<const T> values,
                  const std::string& long_name) {
    Id scale = write(name, {std::ssize(values)}, values);
    check(H5DSset_scale(scale, name.c_str()));
    write_attribute(scale, "long_name", long_name);
    axes[name] = {std::move(scale), std::ssize(values), {}};
  }

  template <class T>
  Id write_on_axes(const std::string& name, const std::vector<std::string>& axis_names,
                   std::span<const T> values, const std::string& long_name) {
    Shape shape;
    for (const std::string& axis_name : axis_names) {
      if (!axes.contains(axis_name)) {
        throw std::logic_error(fmt::format("'{}' came before its axis '{}'", name, axis_name));
      }
      shape.push_back(axes.at(axis_name).size);
    }
    Id dataset = write(name, shape, values);
    for (unsigned i = 0; i < axis_names.size(); ++i) {
      check(H5DSattach_scale(dataset, axes.at(axis_names[i]).scale, i));
    }
    write_attribute(dataset, h5::kAxisNames, fmt::to_string(fmt::join(axis_names, " ")));
    write_attribute(dataset, "long_name", long_name);
    return dataset;
  }

  template <class T>
  void write_coordinate(const std::string& name, const std::string& axis, std::span<const T> values,
                        const std::string& long_name) {
    write_on_axes(name, {axis}, values, long_name);
    axes.at(axis).coordinates.push_back(name);
  }

  PendingFile pending;
  Id id;
  std::map<std::string, Axis> axes;
  std::map<std::string, Attribute> attributes{{"format_version", kFormatVersion}};
};

Writer::Writer(std::filesystem::path path) : file_(std::make_unique<File>(std::move(path))) {
  file_->locked([&] { file_->id = create_file(file_->pending.temporary()); });
}

Writer::~Writer() = default;

void Writer::attribute(const std::string& name, const Attribute& value) {
  file_->attributes[name] = value;
}

void Writer::axis(const std::string& name, std::span<const int64_t> values,
                  const std::string& long_name) {
  file_->locked([&] { file_->write_axis(name, values, long_name); });
}

void Writer::axis(const std::string& name, std::span<const char* const> values,
                  const std::string& long_name) {
  file_->locked([&] { file_->write_axis(name, values, long_name); });
}

void Writer::axis(const std::string& name, const std::vector<std::string>& values,
                  const std::string& long_name) {
  axis(name, pointers_to(values), long_name);
}

void Writer::strings(const std::string& path, const std::vector<std::string>& values) {
  file_->locked(
      [&] { file_->write<const char*>(path, {std::ssize(values)}, pointers_to(values)); });
}

void Writer::coordinate(const std::string& name, const std::string& axis,
                        std::span<const int64_t> values, const std::string& long_name) {
  file_->locked([&] { file_->write_coordinate(name, axis, values, long_name); });
}

void Writer::coordinate(const std::string& name, const std::string& axis,
                        std::span<const char* const> values, const std::string& long_name) {
  file_->locked([&] { file_->write_coordinate(name, axis, values, long_name); });
}

void Writer::dataset(const std::string& name, const std::vector<std::string>& axes,
                     std::span<const double> values, const std::string& long_name) {
  file_->locked([&] {
    const Id dataset = file_->write_on_axes(name, axes, values, long_name);
    std::vector<std::string> coordinates;
    for (const std::string& axis : axes) {
      const std::vector<std::string>& along = file_->axes.at(axis).coordinates;
      coordinates.insert(coordinates.end(), along.begin(), along.end());
    }
    if (!coordinates.empty()) {
      write_attribute(dataset, "coordinates", fmt::format("{}", fmt::join(coordinates, " ")));
    }
  });
}

template <class T>
void Writer::array(const std::string& path, const Shape& shape, std::span<const T> values) {
  file_->locked([&] { file_->write(path, shape, values); });
}

template void Writer::array(const std::string&, const Shape&, std::span<const float>);
template void Writer::array(const std::string&, const Shape&, std::span<const double>);
template void Writer::array(const std::string&, const Shape&, std::span<const int32_t>);
template void Writer::array(const std::string&, const Shape&, std::span<const int64_t>);

void Writer::commit() {
  file_->locked([&] {
    for (const auto& [name, value] : file_->attributes) write_attribute(file_->id, name, value);
    file_->axes.clear();
    check(H5Fclose(file_->id.release()));
  });
  file_->pending.commit();  // outside the lock: a sync can take long
}

}  // namespace depthscope::store
