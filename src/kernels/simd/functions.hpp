// exp, the normal distribution and the activations, a vector at a time.

// Highest power first.
template <class V, size_t N>
HWY_INLINE V polynomial(V x, const std::array<double, N>& coefficients) {
  using T = hn::TFromV<V>;
  V sum = all(T(coefficients[0]));
  _Pragma("GCC unroll 24") for (size_t i = 1; i < N; ++i) {
    sum = hn::MulAdd(sum, x, all(T(coefficients[i])));
  }
  return sum;
}

// (exp(r) − 1 − r)/r² = 1/2! + r/3! + …
template <size_t N>
constexpr std::array<double, N> exp_series() {
  std::array<double, N> terms{};
  double factorial = 1;
  for (size_t i = 0; i < N; ++i) terms[N - 1 - i] = 1 / (factorial *= double(i + 2));
  return terms;
}

// exp(x) = power·(1 + excess) for x ≤ 0. Neither means anything where is_tiny(x).
template <class V>
HWY_INLINE void exp_parts(V x, V& power, V& excess) {
  using T = hn::TFromV<V>;
  constexpr bool kSingle = sizeof(T) == 4;
  constexpr int kMantissa = std::numeric_limits<T>::digits - 1;
  // Adding this rounds to an integer n, and leaves n + the exponent's bias in the low bits.
  const V shifter = all(T(1.5 * double(1LL << kMantissa) + (kSingle ? 127 : 1023)));
  const V shifted = hn::MulAdd(x, all(T(1.4426950408889634)), shifter);
  const V n = hn::Sub(shifted, shifter);
  // ln 2 in two parts, the first short enough that n times it is exact.
  V r = hn::NegMulAdd(n, all(T(kSingle ? 0.693359375 : 0.6931471803691238)), x);
  r = hn::NegMulAdd(n, all(T(kSingle ? -2.1219444005469058e-4 : 1.9082149292705877e-10)), r);
  constexpr auto kSeries = exp_series < kSingle ? 6 : 12 > ();
  const auto bits = hn::BitCast(hn::RebindToUnsigned<Tag<T>>(), shifted);
  power = hn::BitCast(Tag<T>(), hn::ShiftLeft<kMantissa>(bits));
  excess = hn::MulAdd(hn::Mul(r, r), polynomial(r, kSeries), r);
}

// Whether exp(x) is below the normal range, and so counts as 0. It is false for NaN.
template <class V>
HWY_INLINE auto is_tiny(V x) {
  using T = hn::TFromV<V>;
  return hn::Lt(x, all(T(sizeof(T) == 4 ? -87 : -708)));
}

template <class V>
HWY_INLINE V exp_nonpositive(V x) {
  V power, excess;
  exp_parts(x, power, excess);
  return hn::IfThenZeroElse(is_tiny(x), hn::MulAdd(power, excess, power));
}

// Φ(−a) = exp(−a²/2)·t·P(2t − 1) with t = 1/(1 + a/4). P is the Chebyshev interpolant for a in
// [0, 7] (error 1e-7) and in [0, 39] (error 8e-17).
constexpr std::array<double, 7> kNormalTailSingle{-0.00146856748, 0.00221071337, 0.0150714195,
                                                  0.0466000962,   0.0967903798,  0.151974742,
                                                  0.188821206};
constexpr std::array<double, 21> kNormalTailDouble{
    1.9209915568664053e-09, -3.293308225130058e-09, -1.5374501130872176e-08,
    3.7316953254488135e-08, 6.124993669819732e-08,  -2.5319778530329685e-07,
    -1.527703105200234e-07, 1.4783979460470218e-06, 1.7708295806143949e-07,
    -8.785454710231863e-06, -4.764604315643522e-07, 5.777354654622549e-05,
    3.333596752023297e-05,  -0.000407704585817509,  -0.0008699230798584109,
    0.0018850472393354206,  0.015099143722055777,   0.046630464490000904,
    0.09678435018556888,    0.1519741604929721,     0.18882128260393782};

// σ(±size), with the minus where `negative`, and its derivative. exp never overflows this way.
template <class V, class Mask>
HWY_INLINE V sigmoid_at(V size, Mask negative, V& derivative) {
  const V one = all(hn::TFromV<V>(1)), small = exp_nonpositive(hn::Neg(size));
  const V upper = hn::Div(one, hn::Add(one, small)), lower = hn::Mul(small, upper);
  derivative = hn::Mul(upper, lower);
  return hn::IfThenElse(negative, lower, upper);
}

// Returns the curve at x and sets its derivative.
template <ActivationFunction kFunction, class V>
HWY_INLINE V activation_at(V x, V& derivative) {
  using T = hn::TFromV<V>;
  const V one = all(T(1)), size = hn::Abs(x);
  const auto negative = hn::Lt(x, all(T(0)));
  if constexpr (kFunction == ActivationFunction::gelu) {  // x·Φ(x)
    const V bell = exp_nonpositive(hn::Mul(hn::Mul(x, all(T(-0.5))), x));
    const V t = hn::Div(one, hn::MulAdd(size, all(T(0.25)), one));
    const V u = hn::MulSub(t, all(T(2)), one);
    const V series =
        sizeof(T) == 4 ? polynomial(u, kNormalTailSingle) : polynomial(u, kNormalTailDouble);
    const V tail = hn::Mul(hn::Mul(bell, t), series);
    const V below = hn::IfThenElse(negative, tail, hn::Sub(one, tail));
    derivative = hn::MulAdd(hn::Mul(x, all(T(0.3989422804014327))), bell, below);
    return hn::Mul(x, below);
  } else if constexpr (kFunction == ActivationFunction::relu) {
    derivative = hn::IfThenElseZero(hn::Gt(x, all(T(0))), one);
    return hn::IfThenZeroElse(negative, x);
  } else if constexpr (kFunction == ActivationFunction::silu) {  // x·σ(x)
    const V sigmoid = sigmoid_at(size, negative, derivative);
    derivative = hn::MulAdd(x, derivative, sigmoid);
    return hn::Mul(x, sigmoid);
  } else if constexpr (kFunction == ActivationFunction::sigmoid) {
    return sigmoid_at(size, negative, derivative);
  } else if constexpr (kFunction == ActivationFunction::gelu_tanh) {
    // x·(1 + tanh u)/2 = x·σ(2u), with u = √(2/π)·(x + 0.044715x³). Beyond 30, σ is 0 or 1.
    constexpr double kLinear = 1.5957691216057308, kCubic = 0.044715 * kLinear;
    const V bounded = hn::Min(size, all(T(30))), square = hn::Mul(bounded, bounded);
    const V twice_u = hn::Mul(bounded, hn::MulAdd(square, all(T(kCubic)), all(T(kLinear))));
    const V sigmoid = sigmoid_at(twice_u, negative, derivative);
    const V rise = hn::MulAdd(square, all(T(3 * kCubic)), all(T(kLinear)));
    derivative = hn::MulAdd(hn::Mul(x, derivative), rise, sigmoid);
    return hn::Mul(x, sigmoid);
  } else {  // tanh|x| = −m/(2 + m) with m = exp(−2|x|) − 1, which is exact near 0
    V power, excess;
    const V exponent = hn::Mul(size, all(T(-2)));
    exp_parts(exponent, power, excess);
    power = hn::IfThenZeroElse(is_tiny(exponent), power);
    excess = hn::IfThenZeroElse(is_tiny(exponent), excess);
    const V m = hn::MulAdd(power, excess, hn::Sub(power, one));
    const V inverse = hn::Div(one, hn::Add(m, all(T(2))));
    derivative =
        hn::Mul(hn::Mul(hn::MulAdd(power, excess, power), all(T(4))), hn::Mul(inverse, inverse));
    return hn::CopySign(hn::Mul(m, inverse), x);
  }
}
