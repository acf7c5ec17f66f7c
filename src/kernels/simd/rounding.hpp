// Rounding to bfloat16 and float16, and their bits. None of it depends on the flushing of
// denormals.

using WordTag = hn::RebindToUnsigned<Tag<float>>;
using SignedTag = hn::RebindToSigned<Tag<float>>;
using HalfTag = hn::Rebind<uint16_t, Tag<float>>;

HWY_INLINE hn::Vec<WordTag> words(uint32_t bits) { return hn::Set(WordTag(), bits); }
HWY_INLINE hn::Vec<WordTag> bits_of(Vec<float> v) { return hn::BitCast(WordTag(), v); }
HWY_INLINE Vec<float> floats_of(hn::Vec<WordTag> bits) { return hn::BitCast(Tag<float>(), bits); }
// Each word must be below 2¹⁶.
HWY_INLINE hn::Vec<HalfTag> low_halves(hn::Vec<WordTag> bits) {
  return hn::DemoteTo(HalfTag(), hn::BitCast(SignedTag(), bits));
}

// bfloat16 is the upper half of a float.
struct Bfloat16 {
  // The addition carries into the upper half beyond the middle, and at the middle if that is odd.
  // It could turn a NaN into a number, so a NaN has all its bits set.
  static HWY_INLINE Vec<float> nearest(Vec<float> v) {
    const auto bits = bits_of(v), odd = hn::And(hn::ShiftRight<16>(bits), words(1));
    const auto not_a_number = bits_of(hn::VecFromMask(Tag<float>(), hn::IsNaN(v)));
    const auto carried = hn::Or(hn::Add(hn::Add(bits, words(0x7FFF)), odd), not_a_number);
    return floats_of(hn::And(carried, words(0xFFFF0000)));
  }
  static HWY_INLINE hn::Vec<HalfTag> encoded(Vec<float> v) {
    return low_halves(hn::ShiftRight<16>(bits_of(v)));
  }
  static HWY_INLINE Vec<float> decoded(hn::Vec<HalfTag> bits) {
    return floats_of(hn::ShiftLeft<16>(hn::PromoteTo(WordTag(), bits)));
  }
};

#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3

// These two have F16C, whose conversions are those of IEEE 754.
struct Float16 {
  using Halves = hn::Rebind<hwy::float16_t, Tag<float>>;

  static HWY_INLINE hn::Vec<HalfTag> encoded(Vec<float> v) {
    return hn::BitCast(HalfTag(), hn::DemoteTo(Halves(), v));
  }
  static HWY_INLINE Vec<float> decoded(hn::Vec<HalfTag> bits) {
    return hn::PromoteTo(Tag<float>(), hn::BitCast(Halves(), bits));
  }
  static HWY_INLINE Vec<float> nearest(Vec<float> v) { return decoded(encoded(v)); }
};

#else

// Highway's own conversions may truncate here, and know neither infinity nor NaN.
struct Float16 {
  static constexpr float kLargest = 65504, kLeastNormal = 0x1p-14F, kSubnormalStep = 0x1p-24F;
  static constexpr uint32_t kBiasDifference = (127 - 15) << 23, kInfinity = 0x7C00;

  // The last place of `anchor` is float16's at this size, so the addition does the rounding.
  static HWY_INLINE Vec<float> nearest(Vec<float> v) {
    const auto size = hn::Abs(v), power = floats_of(hn::And(bits_of(v), words(0x7F800000)));
    const auto bounded = hn::Min(hn::Max(power, all(kLeastNormal)), all(0x1p16F));
    const auto anchor = hn::Mul(bounded, all(0x1p13F));
    const auto rounded = hn::Sub(hn::Add(size, anchor), anchor);
    const auto infinity = all(std::numeric_limits<float>::infinity());
    return hn::CopySignToAbs(hn::IfThenElse(hn::Gt(rounded, all(kLargest)), infinity, rounded), v);
  }
  static HWY_INLINE hn::Vec<HalfTag> encoded(Vec<float> v) {
    const auto size = hn::Abs(v);
    const auto where = [](auto mask) DEPTHSCOPE_INLINE { return hn::RebindMask(WordTag(), mask); };
    // The last place of 0.5 is the step between subnormals.
    const auto subnormal = hn::Sub(bits_of(hn::Add(size, all(0.5F))), bits_of(all(0.5F)));
    auto bits = hn::ShiftRight<13>(hn::Sub(bits_of(size), words(kBiasDifference)));
    bits = hn::IfThenElse(where(hn::Lt(size, all(kLeastNormal))), subnormal, bits);
    bits = hn::IfThenElse(where(hn::Gt(size, all(kLargest))), words(kInfinity), bits);
    bits = hn::IfThenElse(where(hn::IsNaN(v)), words(0x7E00), bits);
    return low_halves(hn::Or(bits, hn::And(hn::ShiftRight<16>(bits_of(v)), words(0x8000))));
  }
  static HWY_INLINE Vec<float> decoded(hn::Vec<HalfTag> halves) {
    const auto bits = hn::PromoteTo(WordTag(), halves);
    const auto size = hn::And(bits, words(0x7FFF)), exponent = hn::And(bits, words(kInfinity));
    const auto subnormal =
        hn::Mul(hn::ConvertTo(Tag<float>(), hn::BitCast(SignedTag(), size)), all(kSubnormalStep));
    auto wide = hn::Add(hn::ShiftLeft<13>(size), words(kBiasDifference));
    wide =
        hn::IfThenElse(hn::Eq(exponent, words(kInfinity)), hn::Or(wide, words(0x7F800000)), wide);
    wide = hn::IfThenElse(hn::Eq(exponent, words(0)), bits_of(subnormal), wide);
    return floats_of(hn::Or(wide, hn::ShiftLeft<16>(hn::Xor(bits, size))));
  }
};

#endif

// body(offset, piece, Bfloat16() or Float16()) for each vector of n elements.
template <class Body>
HWY_INLINE void for_pieces_in(NumberFormat format, int64_t n, const Body& body) {
  const auto in = [&](auto rules) DEPTHSCOPE_INLINE {
    for_pieces<Tag<float>>(n,
                           [&](int64_t i, auto piece) DEPTHSCOPE_INLINE { body(i, piece, rules); });
  };
  format == NumberFormat::bfloat16 ? in(Bfloat16()) : in(Float16());
}

inline void round_to(NumberFormat format, int64_t n, const float* x, float* out) {
  for_pieces_in(format, n, [&](int64_t i, auto piece, auto rules) DEPTHSCOPE_INLINE {
    piece.store(rules.nearest(piece.load(x + i)), out + i);
  });
}

inline void encode(NumberFormat format, int64_t n, const float* x, uint16_t* bits) {
  for_pieces_in(format, n, [&](int64_t i, auto piece, auto rules) DEPTHSCOPE_INLINE {
    piece.with(HalfTag()).store(rules.encoded(piece.load(x + i)), bits + i);
  });
}

inline void decode(NumberFormat format, int64_t n, const uint16_t* bits, float* out) {
  for_pieces_in(format, n, [&](int64_t i, auto piece, auto rules) DEPTHSCOPE_INLINE {
    piece.store(rules.decoded(piece.with(HalfTag()).load(bits + i)), out + i);
  });
}

template <class T>
HWY_INLINE void round_in_place([[maybe_unused]] NumberFormat format, [[maybe_unused]] int64_t n,
                               [[maybe_unused]] T* x) {
  if constexpr (std::is_same_v<T, float>) {
    if (is_16_bit(format)) round_to(format, n, x, x);
  }
}

// AVX512-BF16's dot product. Each word of a and b holds two bfloat16 numbers. The product of the
// upper ones is added to the sum, and then that of the lower ones, each with one rounding.
HWY_INLINE Vec<float> add_pair_products(Vec<float> a, Vec<float> b, Vec<float> sum) {
#if HWY_TARGET == HWY_AVX3
  // The intrinsic would need a target of its own, for which all kernels would be compiled again.
  asm("vdpbf16ps %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
  return sum;
#else
  const auto upper = [](Vec<float> v) DEPTHSCOPE_INLINE {
    return floats_of(hn::And(bits_of(v), words(0xFFFF0000)));
  };
  const auto lower = [](Vec<float> v)
                         DEPTHSCOPE_INLINE { return floats_of(hn::ShiftLeft<16>(bits_of(v))); };
  return hn::MulAdd(lower(a), lower(b), hn::MulAdd(upper(a), upper(b), sum));
#endif
}
