#pragma once

#include <array>
#include <cstdint>

namespace depthscope::kernels {

// GCC removes the calls of a function that only prefetches, unless it is inlined first.
[[gnu::always_inline]] inline void prefetch(uintptr_t address) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): a pointer could not leave its array
  __builtin_prefetch(reinterpret_cast<const void*>(address), 0, 2);
}

// Memory that a thread will need soon. Products fetch a little of it during each tile, so that
// it arrives while the multipliers are busy. It is only a hint: no address has to be valid.
class Lookahead {
 public:
  void clear() { first_ = count_ = 0; }

  // Ignored if it is too large to stay in the cache.
  void add(const void* start, int64_t bytes, int64_t shift = 0) {
    if (count_ == spans_.size() || bytes <= 0 || bytes > kMostBytes) return;
    const uintptr_t address = reinterpret_cast<uintptr_t>(start) + shift;
    spans_[count_++] = {address, address + bytes};
  }

  // The address of the next bytes to fetch, or 0.
  uintptr_t take(int64_t bytes) {
    if (first_ == count_) return 0;
    Span& span = spans_[first_];
    const uintptr_t address = span.next;
    span.next += bytes;
    if (span.next >= span.end) ++first_;
    return address;
  }

  void fetch(int64_t lines) {
    for (; lines > 0 && first_ < count_; --lines) prefetch(take(64));
  }

 private:
  static constexpr int64_t kMostBytes = 1 << 20;
  struct Span {
    uintptr_t next, end;
  };
  std::array<Span, 32> spans_;
  size_t first_ = 0, count_ = 0;
};

}  // namespace depthscope::kernels
