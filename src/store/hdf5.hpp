// The HDF5 C API under RAII. Only this layer includes it.
#pragma once

#include <hdf5.h>
#include <hdf5_hl.h>

#include <cstdint>
#include <mutex>
#include <stdexcept>
#include <type_traits>
#include <utility>

namespace depthscope::store::h5 {

// Held around every call: HDF5 takes one caller at a time. It also silences HDF5's traces.
[[nodiscard]] std::unique_lock<std::mutex> lock();

// A failed call, with the operating system's reason if there is one, else HDF5's.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

[[noreturn]] void throw_last_error();

template <class Result>
Result check(Result result) {
  if (result < 0) throw_last_error();
  return result;
}

// Owns an identifier of any kind.
class Id {
 public:
  Id() = default;
  explicit Id(hid_t id) : id_(check(id)) {}
  Id(Id&& other) noexcept : id_(other.release()) {}
  Id& operator=(Id&& other) noexcept {
    std::swap(id_, other.id_);
    return *this;
  }
  ~Id() {
    if (id_ >= 0) H5Idec_ref(id_);
  }

  operator hid_t() const { return id_; }
  hid_t release() { return std::exchange(id_, H5I_INVALID_HID); }

 private:
  hid_t id_ = H5I_INVALID_HID;
};

Id file_access();
Id transfer();
Id string_type(size_t bytes);  // UTF-8, padded with NUL to that size, or H5T_VARIABLE

// Strings of variable length, and the links from a dataset to its axes, live in HDF5's global heap.
// That has no checksum, and damage to it can crash the library. xarray needs both, so files have
// them; but they also have checked copies under these names, and the reader uses only those.
inline constexpr const char* kLabelGroup = "labels/";
inline constexpr const char* kAxisNames = "axis_names";  // an attribute, such as "step layer"

template <class T>
hid_t native_type() {
  if constexpr (std::is_same_v<T, float>) {
    return H5T_NATIVE_FLOAT;
  } else if constexpr (std::is_same_v<T, double>) {
    return H5T_NATIVE_DOUBLE;
  } else if constexpr (std::is_same_v<T, int32_t>) {
    return H5T_NATIVE_INT32;
  } else {
    static_assert(std::is_same_v<T, int64_t>);
    return H5T_NATIVE_INT64;
  }
}

}  // namespace depthscope::store::h5
