#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

namespace depthscope::kernels {

// GCC removes the calls of a function that only prefetches, unless it is inlined first.
[[gnu::always_inline]] inline void prefetch(uintptr_t address) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): a pointer could not leave its array
  __builtin_prefetch(reinterpret_cast<const void*>(address), 0, 2);
}

// Also takes the line away from the other cores' caches, which a store would have to wait for.
[[gnu::always_inline]] inline void prefetch_for_writing(uintptr_t address) {
#if defined(__x86_64__)
  asm volatile("prefetchw (%0)" : : "r"(address));  // the builtin would need a flag of its own
#else
  __builtin_prefetch(reinterpret_cast<const void*>(address), 1);
#endif
}

// Memory that a thread will need soon. Products fetch a little of it during each tile, so that
// it arrives while the multipliers are busy. It is only a hint: no address has to be valid.
class Lookahead {
 public:
  // `then` is fetched from once this one has nothing left.
  explicit Lookahead(Lookahead* then) : then_(then) {}
  Lookahead() = default;

  void clear() { first_ = count_ = 0; }

  // Ignored if it is too large to stay in the cache.
  void add(const void* start, int64_t bytes, int64_t shift = 0) {
    add_rows(start, 1, bytes, bytes, shift);
  }
  // The same for rows of `bytes` each, which begin `stride` bytes apart.
  void add_rows(const void* start, int64_t rows, int64_t bytes, int64_t stride, int64_t shift = 0) {
    if (count_ == spans_.size() || rows <= 0 || bytes <= 0 || rows * bytes > kMostBytes) return;
    const uintptr_t address = reinterpret_cast<uintptr_t>(start) + shift;
    spans_[count_++] = bytes == stride ? Span{address, address + rows * bytes, 1, 0, 0}
                                       : Span{address, address + bytes, rows, bytes, stride};
  }

  struct Piece {
    uintptr_t address;
    int64_t bytes;
  };
  // The next bytes to fetch: at most `most`, and none if nothing is left.
  [[gnu::always_inline]] Piece take(int64_t most) {
    Lookahead* source = this;
    while (source->first_ == source->count_) {
      source = source->then_;
      if (source == nullptr) return {0, 0};
    }
    Span& span = source->spans_[source->first_];
    const Piece piece{span.next, std::min(most, int64_t(span.end - span.next))};
    span.next += piece.bytes;
    if (span.next < span.end) return piece;
    span.end += span.stride;
    span.next = span.end - span.bytes;
    if (--span.rows == 0) ++source->first_;
    return piece;
  }

  void fetch(int64_t lines) {
    const Piece piece = take(64 * lines);
    for (int64_t byte = 0; byte < piece.bytes; byte += 64) prefetch(piece.address + byte);
  }

 private:
  static constexpr int64_t kMostBytes = 1 << 20;
  struct Span {
    uintptr_t next, end;  // within the row that is being fetched
    int64_t rows, bytes, stride;
  };
  std::array<Span, 32> spans_;
  size_t first_ = 0, count_ = 0;
  Lookahead* then_ = nullptr;
};

}  // namespace depthscope::kernels
