// Vector types, and loops with a tail. The files of this folder have no include guards:
// dispatch.cpp includes them once for each instruction set.

namespace hn = hwy::HWY_NAMESPACE;

template <class T>
using Tag = hn::ScalableTag<T>;
template <class T>
using Vec = hn::Vec<Tag<T>>;
template <class T>
constexpr int64_t kLanes = hn::MaxLanes(Tag<T>());

#define DEPTHSCOPE_UNROLL _Pragma("GCC unroll 16")
#define DEPTHSCOPE_INLINE __attribute__((always_inline)) HWY_ATTR
// On x86, GCC mixes the instructions of independent chains only if it is asked to.
#if HWY_COMPILER_CLANG
#define DEPTHSCOPE_INTERLEAVED
#else
#define DEPTHSCOPE_INTERLEAVED \
  __attribute__((noinline, optimize("schedule-insns", "sched-pressure", "fp-contract=off")))
#endif

template <class T>
HWY_INLINE Vec<T> all(T value) {
  return hn::Set(Tag<T>(), value);
}

template <class V>
HWY_INLINE auto total(V v) {
  return hn::GetLane(hn::SumOfLanes(hn::DFromV<V>(), v));
}

// Each lane's number with its bits in reverse order.
template <class T>
constexpr auto bit_reversed_lanes() {
  std::array<hwy::MakeSigned<T>, kLanes<T>> lanes{};
  for (int i = 1; i < kLanes<T>; ++i) lanes[i] = lanes[i / 2] / 2 + i % 2 * (kLanes<T> / 2);
  return lanes;
}

// totals[i] = the sum of the lanes of v[i], for kLanes vectors, which it overwrites. That takes far
// fewer shuffles than total() of each. As there on x86, the two halves of a vector are added first.
template <class T>
HWY_INLINE void total_each(Vec<T>* v, T* totals) {
#if HWY_TARGET != HWY_SCALAR
  static constexpr auto kOrder = bit_reversed_lanes<T>();
  const auto order = hn::SetTableIndices(Tag<T>(), kOrder.data());
  DEPTHSCOPE_UNROLL for (int i = 0; i < kLanes<T>; ++i) v[i] = hn::TableLookupLanes(v[i], order);
  constexpr int kRounds = int(hwy::CeilLog2(kLanes<T>));
  DEPTHSCOPE_UNROLL for (int round = 1; round <= kRounds; ++round) {
    DEPTHSCOPE_UNROLL for (int i = 0; i < kLanes<T> >> round; ++i) {
      v[i] = hn::Add(hn::ConcatEven(Tag<T>(), v[2 * i + 1], v[2 * i]),
                     hn::ConcatOdd(Tag<T>(), v[2 * i + 1], v[2 * i]));
    }
  }
#endif
  hn::StoreU(v[0], Tag<T>(), totals);
}

// Lane r is the sum of the lanes of partial(r), for at most kLanes rows. The other lanes are 0.
template <class T, class Partial>
HWY_INLINE Vec<T> row_totals(int64_t rows, const Partial& partial) {
  Vec<T> v[kLanes<T>];
  for (int64_t r = 0; r < rows; ++r) v[r] = partial(r);
  for (int64_t r = rows; r < kLanes<T>; ++r) v[r] = all(T(0));
  std::array<T, kLanes<T>> totals;
  total_each(v, totals.data());
  return hn::LoadU(Tag<T>(), totals.data());
}

// A whole vector of an array.
template <class D>
struct Whole {
  using T = hn::TFromD<D>;
  HWY_INLINE hn::Vec<D> load(const T* from) const { return hn::LoadU(D(), from); }
  HWY_INLINE void store(hn::Vec<D> v, T* to) const { hn::StoreU(v, D(), to); }
  template <class V>
  HWY_INLINE V keep(V v) const {
    return v;
  }
  // The same lanes of another type.
  template <class Other>
  HWY_INLINE Whole<Other> with(Other /*tag*/) const {
    return {};
  }
};

// Only AVX-512 promises that masked lanes never fault; elsewhere the values pass through a buffer.
constexpr bool kMasksAreSafe = HWY_TARGET == HWY_AVX3 && !HWY_IS_ASAN;

// The first lanes of a vector; the others load as 0.
template <class D>
struct Part {
  using T = hn::TFromD<D>;
  int64_t lanes;

  HWY_INLINE hn::Vec<D> load(const T* from) const {
    if constexpr (kMasksAreSafe) {
      return hn::MaskedLoad(hn::FirstN(D(), lanes), D(), from);
    } else {
      std::array<T, hn::MaxLanes(D())> buffer{};
      std::copy_n(from, std::min<size_t>(lanes, buffer.size()), buffer.data());
      return hn::LoadU(D(), buffer.data());
    }
  }
  HWY_INLINE void store(hn::Vec<D> v, T* to) const {
    if constexpr (kMasksAreSafe) {
      hn::BlendedStore(v, hn::FirstN(D(), lanes), D(), to);
    } else {
      std::array<T, hn::MaxLanes(D())> buffer;
      hn::StoreU(v, D(), buffer.data());
      std::copy_n(buffer.data(), std::min<size_t>(lanes, buffer.size()), to);
    }
  }
  template <class V>
  HWY_INLINE V keep(V v) const {
    return hn::IfThenElseZero(hn::FirstN(hn::DFromV<V>(), lanes), v);
  }
  template <class Other>
  HWY_INLINE Part<Other> with(Other /*tag*/) const {
    return {lanes};
  }
};

// body(offset, piece) for each vector of n elements.
template <class D, class Body>
HWY_INLINE void for_pieces(int64_t n, const Body& body) {
  constexpr int64_t kStep = hn::MaxLanes(D());
  int64_t i = 0;
  for (; i + kStep <= n; i += kStep) body(i, Whole<D>());
  if (kStep > 1 && i < n) body(i, Part<D>{n - i});
}

// The same in two phases: finish(offset, piece, begin(offset, piece)). Where one vector's work is
// too long a chain to keep the processor busy, this lets four go side by side. The caller must be
// DEPTHSCOPE_INTERLEAVED.
template <class D, class Begin, class Finish>
HWY_INLINE void for_pieces_side_by_side(int64_t n, const Begin& begin, const Finish& finish) {
  constexpr int64_t kStep = hn::MaxLanes(D());
  const Whole<D> whole;
  int64_t i = 0;
  for (; i + 4 * kStep <= n; i += 4 * kStep) {
    const auto first = begin(i, whole), second = begin(i + kStep, whole),
               third = begin(i + 2 * kStep, whole), fourth = begin(i + 3 * kStep, whole);
    finish(i, whole, first);
    finish(i + kStep, whole, second);
    finish(i + 2 * kStep, whole, third);
    finish(i + 3 * kStep, whole, fourth);
  }
  for_pieces<D>(n - i, [&](int64_t rest, auto piece)
                           DEPTHSCOPE_INLINE { finish(i + rest, piece, begin(i + rest, piece)); });
}

template <int64_t kSize>
using Fixed = std::integral_constant<int64_t, kSize>;

template <class D, int64_t kSize, class Body>
HWY_INLINE void for_pieces(Fixed<kSize> /*n*/, const Body& body) {
  static_assert(kSize % hn::MaxLanes(D()) == 0);
  DEPTHSCOPE_UNROLL for (int64_t i = 0; i < kSize; i += hn::MaxLanes(D())) body(i, Whole<D>());
}

// body(width), with the widths of narrow models as constants. A loop over so few vectors would cost
// more than its work.
template <class T, class Body>
HWY_INLINE auto with_width(int64_t width, const Body& body) {
  if constexpr (std::is_same_v<T, float> && kLanes<T> >= 8) {
    if (width == 32) return body(Fixed<32>());
    if (width == 64) return body(Fixed<64>());
  }
  return body(width);
}

// As many T as a vector has doubles.
template <class T>
using Narrow = hn::Rebind<T, Tag<double>>;

template <class V>
HWY_INLINE Vec<double> widened(V v) {
  if constexpr (std::is_same_v<hn::TFromV<V>, double>) {
    return v;
  } else {
    return hn::PromoteTo(Tag<double>(), v);
  }
}

template <class T>
HWY_INLINE hn::Vec<Narrow<T>> narrowed(Vec<double> v) {
  if constexpr (std::is_same_v<T, double>) {
    return v;
  } else {
    return hn::DemoteTo(Narrow<T>(), v);
  }
}

// sum + v², lane pairs added in double.
template <class V>
HWY_INLINE Vec<double> add_squares(Vec<double> sum, V v) {
  if constexpr (kLanes<hn::TFromV<V>> == kLanes<double>) {
    const auto wide = widened(v);
    return hn::MulAdd(wide, wide, sum);
  } else {
#if HWY_TARGET != HWY_SCALAR
    const auto low = widened(hn::LowerHalf(Narrow<float>(), v));
    const auto high = widened(hn::UpperHalf(Narrow<float>(), v));
    return hn::Add(sum, hn::MulAdd(low, low, hn::Mul(high, high)));
#endif
  }
}

// Keeps an unrolled loop from getting a pointer for each of its rows, which would not fit in the
// registers.
template <class T>
HWY_INLINE T* hidden_from_compiler(T* pointer) {
  asm("" : "+r"(pointer));
  return pointer;
}

// Asks for the n elements from base[offset] on, which need not exist.
template <class T>
HWY_INLINE void fetch(const T* base, int64_t offset, int64_t n) {
  const uintptr_t first = reinterpret_cast<uintptr_t>(base) + offset * sizeof(T);
  for (size_t byte = 0; byte < n * sizeof(T); byte += 64) prefetch(first + byte);
}

constexpr int64_t kPageBytes = 4096;

// For a loop through arrays, now at x[i]. The processor's own prefetching stops at each page's end.
template <class T>
HWY_INLINE void fetch_next_page(const T* x, int64_t i) {
  if (x != nullptr) fetch(x, i + kPageBytes / sizeof(T), 1);
}
