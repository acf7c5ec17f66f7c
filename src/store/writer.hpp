// Writes an HDF5 file whole or not at all.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <variant>
#include <vector>

namespace depthscope::store {

inline constexpr int64_t kFormatVersion = 3;

using Attribute = std::variant<int64_t, double, std::string>;
using Shape = std::vector<int64_t>;

// Writes under a temporary name. commit() syncs and renames; without it nothing is left behind.
// Values go to the file from the caller's memory, a chunk at a time, each with a checksum.
// T is float, double, int32_t or int64_t. Any thread may use a Writer of its own.
// A full disk or an unwritable folder throws a std::runtime_error that names the file and the
// cause.
class Writer {
 public:
  explicit Writer(std::filesystem::path path);  // stamps format_version
  ~Writer();

  void attribute(const std::string& name, const Attribute& value);  // the last value counts

  // A dimension scale.
  void axis(const std::string& name, std::span<const int64_t> values, const std::string& long_name);
  void axis(const std::string& name, std::span<const char* const> values,
            const std::string& long_name);
  void axis(const std::string& name, const std::vector<std::string>& values,
            const std::string& long_name);
  // Labels along an axis, declared as coordinates of the datasets written after them.
  void coordinate(const std::string& name, const std::string& axis, std::span<const int64_t> values,
                  const std::string& long_name);
  void coordinate(const std::string& name, const std::string& axis,
                  std::span<const char* const> values, const std::string& long_name);
  // Row-major over axes that were written before.
  void dataset(const std::string& name, const std::vector<std::string>& axes,
               std::span<const double> values, const std::string& long_name);

  // An array without named axes, in a group: "replay/initial/head.weight".
  template <class T>
  void array(const std::string& path, const Shape& shape, std::span<const T> values);

  void strings(const std::string& path, const std::vector<std::string>& values);

  void commit();

 private:
  struct File;
  std::unique_ptr<File> file_;
};

}  // namespace depthscope::store
