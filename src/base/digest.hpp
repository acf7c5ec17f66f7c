// The hash in run files' names. It is part of the file format.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace depthscope {

// 64-bit FNV-1a, folded to 48 bits.
class Digest {
 public:
  void add(std::string_view bytes);
  // Another hash, which takes eight bytes at a time, for files of gigabytes. Its value depends on
  // where the input is cut, unless that is at multiples of eight.
  void add_words(std::string_view bytes);
  std::string hex() const;  // twelve digits

 private:
  uint64_t state_ = 0xcbf29ce484222325;
};

std::string digest(std::string_view text);

}  // namespace depthscope
