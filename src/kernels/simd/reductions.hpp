// Sums, and the statistics that are reduced in double.

// Of kSideBySide vectors of columns, whose chains of additions are independent.
template <int kSideBySide, class T, class Piece>
HWY_INLINE void sum_columns(int64_t rows, const T* x, int64_t stride, T* sums, Piece piece) {
  Vec<T> sum[kSideBySide];
  DEPTHSCOPE_UNROLL for (auto& v : sum) v = all(T(0));
  for (int64_t row = 0; row < rows; ++row) {
    DEPTHSCOPE_UNROLL for (int j = 0; j < kSideBySide; ++j) {
      sum[j] = hn::Add(sum[j], piece.load(x + row * stride + j * kLanes<T>));
    }
  }
  DEPTHSCOPE_UNROLL for (int j = 0; j < kSideBySide; ++j) piece.store(sum[j], sums + j * kLanes<T>);
}

template <class T>
void column_sums(int64_t rows, int64_t cols, const T* x, int64_t stride, T* sums) {
  int64_t col = 0;
  for (; col + 4 * kLanes<T> <= cols; col += 4 * kLanes<T>) {
    sum_columns<4>(rows, x + col, stride, sums + col, Whole<Tag<T>>());
  }
  for (; col + 2 * kLanes<T> <= cols; col += 2 * kLanes<T>) {
    sum_columns<2>(rows, x + col, stride, sums + col, Whole<Tag<T>>());
  }
  for_pieces<Tag<T>>(cols - col, [&](int64_t i, auto piece) DEPTHSCOPE_INLINE {
    sum_columns<1>(rows, x + col + i, stride, sums + col + i, piece);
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
      first[j] = hn::MulAdd(v, all(1.0), first[j]);  // the adders are the busier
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
