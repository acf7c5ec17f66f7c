#include "options/digest.hpp"

#include <fmt/format.h>

namespace depthscope::options {

void Digest::add(std::string_view bytes) {
  uint64_t state = state_;
  for (const unsigned char byte : bytes) state = (state ^ byte) * 0x100000001b3;
  state_ = state;
}

std::string Digest::hex() const {
  return fmt::format("{:012x}", (state_ >> 16) ^ (state_ & 0xffff));
}

std::string digest(std::string_view text) {
  Digest hash;
  hash.add(text);
  return hash.hex();
}

}  // namespace depthscope::options
