// Sums, and the statistics that are reduced in double.

template <class T>
void column_sums(int64_t rows, int64_t cols, const T* x, int64_t stride, T* sums) {
  constexpr int kSideBySide = 4;  // independent chains of additions
  const Whole<Tag<T>> whole;
  int64_t col = 0;
  for (; col + kSideBySide * kLanes<T> <= cols; col += kSideBySide * kLanes<T>) {
    Vec<T> sum[kSideBySide];
    DEPTHSCOPE_UNROLL for (auto& v : sum) v = all(T(0));
    for (int64_t row = 0; row < rows; ++row) {
      DEPTHSCOPE_UNROLL for (int j = 0; j < kSideBySide; ++j) {
        sum[j] = hn::Add(sum[j], whole.load(x + row * stride + col + j * kLanes<T>));
      }
    }
    DEPTHSCOPE_UNROLL for (int j = 0; j < kSideBySide; ++j) {
      whole.store(sum[j], sums + col + j * kLanes<T>);
    }
  }
  for_pieces<Tag<T>>(cols - col, [&](int64_t i, auto piece) DEPTHSCOPE_INLINE {
    auto sum = all(T(0));
    for (int64_t row = 0; row < rows; ++row)
      sum = hn::Add(sum, piece.load(x + row * stride + col + i));
    piece.store(sum, sums + col + i);
  });
}

// Σ(x − pivot) and Σ(x − pivot)². Without kCentred the pivot is 0 and the first sum is not made.
template <bool kCentred, class T>
HWY_INLINE std::pair<double, double> power_sums(int64_t n, const T* x, double pivot) {
  constexpr int kChains = 4;
  Vec<double> first[kChains], second[kChains];
  DEPTHSCOPE_UNROLL for (int j = 0; j < kChains; ++j) first[j] = second[j] = all(0.0);
  const auto add = [&](int j, const T* from, auto piece) DEPTHSCOPE_INLINE {
    auto v = widened(piece.load(from));
    if constexpr (kCentred) {
      v = piece.keep(hn::Sub(v, all(pivot)));
      first[j] = hn::Add(first[j], v);
    }
    second[j] = hn::MulAdd(v, v, second[j]);
  };
  int64_t i = 0;
  for (; i + kChains * kLanes<double> <= n; i += kChains * kLanes<double>) {
    DEPTHSCOPE_UNROLL for (int j = 0; j < kChains; ++j) {
      add(j, x + i + j * kLanes<double>, Whole<Narrow<T>>());
    }
  }
  for_pieces<Narrow<T>>(
      n - i, [&](int64_t rest, auto piece) DEPTHSCOPE_INLINE { add(0, x + i + rest, piece); });
  return {total(hn::Add(hn::Add(first[0], first[1]), hn::Add(first[2], first[3]))),
          total(hn::Add(hn::Add(second[0], second[1]), hn::Add(second[2], second[3])))};
}

template <class T>
double sum_squares(int64_t n, const T* x) {
  return power_sums<false>(n, x, 0).second;
}

// Centred on the first element, so that a large mean does not cancel the variance away.
template <class T>
Moments moments(int64_t n, const T* x) {
  if (n == 0) return {};
  const auto [sum, squares] = power_sums<true>(n, x, x[0]);
  const double shift = sum / double(n), centred = squares - sum * shift;
  return {double(n), x[0] + shift, centred < 0 ? 0 : centred};
}

// Kahan's formula, θ = 2 atan(|u − v| / |u + v|) for u = x/|x| and v = y/|y|, keeps its digits at
// any angle and any ratio of lengths. A row of zeros makes an angle of 0 with any other.
template <class T>
double angle_sum(int64_t rows, int64_t width, const T* x, const T* y) {
  double sum = 0;
  for (int64_t row = 0; row < rows; ++row, x += width, y += width) {
    const double xx = sum_squares(width, x), yy = sum_squares(width, y);
    if (std::isinf(xx + yy)) return std::numeric_limits<double>::quiet_NaN();
    if (xx == 0 || yy == 0) continue;
    const auto x_scale = all(1 / std::sqrt(xx)), y_scale = all(1 / std::sqrt(yy));
    auto differences = all(0.0), sums = differences;
    for_pieces<Narrow<T>>(width, [&](int64_t i, auto piece) DEPTHSCOPE_INLINE {
      const auto u = hn::Mul(widened(piece.load(x + i)), x_scale);
      const auto v = hn::Mul(widened(piece.load(y + i)), y_scale);
      differences = hn::MulAdd(hn::Sub(u, v), hn::Sub(u, v), differences);
      sums = hn::MulAdd(hn::Add(u, v), hn::Add(u, v), sums);
    });
    sum += 2 * std::atan(std::sqrt(total(differences) / total(sums)));
  }
  return sum;
}

// Σ_{i≠j} u_i·u_j = |Σ u|² − Σ|u|² for unit rows u. A row of zeros has cosine 0 with any other.
template <class T>
double cosine_sum(int64_t rows, int64_t width, const T* x, double* sum) {
  std::fill_n(sum, width, 0.0);
  double units = 0;
  for (int64_t row = 0; row < rows; ++row, x += width) {
    const double squares = sum_squares(width, x);
    if (squares == 0) continue;
    units += 1;
    const auto inverse = all(1 / std::sqrt(squares));
    int64_t i = 0;
    for (; i + kLanes<double> <= width; i += kLanes<double>) {
      const auto v = widened(hn::LoadU(Narrow<T>(), x + i));
      hn::StoreU(hn::MulAdd(v, inverse, hn::LoadU(Tag<double>(), sum + i)), Tag<double>(), sum + i);
    }
    for (; i < width; ++i) sum[i] += x[i] * hn::GetLane(inverse);
  }
  return sum_squares(width, sum) - units;
}
