// Room for HDF5 to read strings into.
#pragma once

#include <string>
#include <vector>

#include "base/utf8.hpp"
#include "store/hdf5.hpp"

namespace depthscope::store::h5 {

// Strings have a fixed length. Those of format 1, and those that h5py writes, have a variable one:
// HDF5 allocates each of them, and the buffer holds the pointers.
class TextBuffer {
 public:
  TextBuffer(hid_t type, size_t count) : length_(H5Tget_size(type)) {
    check(H5Tis_variable_str(type)) > 0 ? pointers_.resize(count) : padded_.resize(count * length_);
  }
  TextBuffer(const TextBuffer&) = delete;
  TextBuffer& operator=(const TextBuffer&) = delete;
  ~TextBuffer() {
    for (char* pointer : pointers_) H5free_memory(pointer);
  }

  void* data() { return pointers_.empty() ? padded_.data() : static_cast<void*>(pointers_.data()); }

  std::string at(size_t i) const {
    if (!pointers_.empty()) return valid_utf8(pointers_[i] != nullptr ? pointers_[i] : "");
    const std::string_view text = std::string_view(padded_).substr(i * length_, length_);
    return valid_utf8(text.substr(0, text.find('\0')));
  }

 private:
  size_t length_;
  std::string padded_;
  std::vector<char*> pointers_;
};

}  // namespace depthscope::store::h5
