#include "base/digest.hpp"

#include <fmt/format.h>

#include <cstring>

namespace depthscope {

void Digest::add(std::string_view bytes) {
  uint64_t state = state_;
  for (const unsigned char byte : bytes) state = (state ^ byte) * 0x100000001b3;
  state_ = state;
}

void Digest::add_words(std::string_view bytes) {
  uint64_t state = state_, word = 0;
  size_t done = 0;
  for (; done + sizeof(word) <= bytes.size(); done += sizeof(word)) {
    std::memcpy(&word, bytes.data() + done, sizeof(word));
    state = (state ^ word) * 0x9e3779b97f4a7c15;
    state ^= state >> 32;  // a product alone never carries the high bits down
  }
  state_ = state;
  add(bytes.substr(done));
}

std::string Digest::hex() const {
  return fmt::format("{:012x}", (state_ >> 16) ^ (state_ & 0xffff));
}

std::string digest(std::string_view text) {
  Digest hash;
  hash.add(text);
  return hash.hex();
}

}  // namespace depthscope
