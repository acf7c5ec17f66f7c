// Reads a run file or a checkpoint, a part at a time.
#pragma once

#include <functional>
#include <map>

#include "store/writer.hpp"

namespace depthscope::store {

// A cut, foreign or newer-format file throws an InputError of one line that names it, and so does
// reading a part that is damaged. Nothing is read before it is asked for. Text is valid UTF-8.
class Reader {
 public:
  explicit Reader(std::filesystem::path path);
  Reader(Reader&&) noexcept;
  ~Reader();

  const std::filesystem::path& path() const;
  const std::map<std::string, Attribute>& attributes() const;
  int64_t integer(const std::string& attribute) const;
  double number(const std::string& attribute) const;  // an integer is converted
  const std::string& text(const std::string& attribute) const;

  // Reads every dataset of the root group that has a checksum, and so throws if one is damaged.
  void verify() const;

  bool has(const std::string& path) const;
  std::vector<std::string> datasets() const;  // of the root group, in the order written
  Shape shape(const std::string& path) const;
  std::vector<std::string> axes(const std::string& dataset) const;

  // T is float, double, int32_t or int64_t.
  template <class T>
  std::vector<T> read(const std::string& path) const;
  template <class T>
  void read_into(const std::string& path, std::span<T> values) const;  // sizes must agree
  // A chunk at a time, in row-major order, each with the index of its first element.
  template <class T>
  void read_pieces(const std::string& path,
                   const std::function<void(int64_t, std::span<const T>)>& take) const;
  // Along the first axis. Short rows are read many at a time, and kept for the next calls.
  std::vector<double> read_row(const std::string& path, int64_t row) const;
  std::vector<std::string> read_strings(const std::string& path) const;

 private:
  struct File;
  std::unique_ptr<File> file_;
};

}  // namespace depthscope::store
