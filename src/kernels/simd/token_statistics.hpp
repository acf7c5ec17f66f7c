// Statistics of a matrix [tokens, width], by its rows or by its columns. All are reduced in double.

// Lane r is Σ element(r, column, piece)² over the columns, for at most kLanes<double> rows.
template <class T, class Width, class Element>
HWY_INLINE Vec<double> row_squares(int64_t rows, Width width, const Element& element) {
  return row_totals<double>(rows, [&](int64_t r) DEPTHSCOPE_INLINE {
    auto sum = all(0.0);
    for_pieces<Narrow<T>>(width, [&](int64_t i, auto piece) DEPTHSCOPE_INLINE {
      const auto v = element(r, i, piece);
      sum = hn::MulAdd(v, v, sum);
    });
    return sum;
  });
}

using ByRow = std::array<double, kLanes<double>>;

HWY_INLINE ByRow by_row(Vec<double> v) {
  ByRow lanes;
  hn::StoreU(v, Tag<double>(), lanes.data());
  return lanes;
}

// 1/√squares, but 0 for a row of zeros.
HWY_INLINE ByRow inverse_lengths(Vec<double> squares) {
  return by_row(
      hn::IfThenZeroElse(hn::Eq(squares, all(0.0)), hn::Div(all(1.0), hn::Sqrt(squares))));
}

// Kahan's formula, θ = 2 atan(|u − v| / |u + v|) for u = x/|x| and v = y/|y|, keeps its digits at
// any angle and any ratio of lengths. A row of zeros makes an angle of 0 with any other.
template <class T, class Width>
double sum_angles(int64_t rows, Width width, const T* x, const T* y) {
  double sum = 0;
  for (int64_t first = 0; first < rows; first += kLanes<double>) {
    const int64_t count = std::min(kLanes<double>, rows - first);
    const auto of_x = [&](int64_t r, int64_t i, auto piece) DEPTHSCOPE_INLINE {
      return widened(piece.load(x + (first + r) * width + i));
    };
    const auto of_y = [&](int64_t r, int64_t i, auto piece) DEPTHSCOPE_INLINE {
      return widened(piece.load(y + (first + r) * width + i));
    };
    const auto xx = row_squares<T>(count, width, of_x), yy = row_squares<T>(count, width, of_y);
    if (!hn::AllTrue(Tag<double>(), hn::IsFinite(hn::Add(xx, yy)))) return std::nan("");
    const ByRow x_scale = inverse_lengths(xx), y_scale = inverse_lengths(yy);
    const auto squares_with = [&](double sign) DEPTHSCOPE_INLINE {
      return row_squares<T>(count, width, [&](int64_t r, int64_t i, auto piece) DEPTHSCOPE_INLINE {
        return hn::Add(hn::Mul(of_x(r, i, piece), all(x_scale[r])),
                       hn::Mul(of_y(r, i, piece), all(sign * y_scale[r])));
      });
    };
    // Highway's portable division gives 0 where the divisor is 0, so this one is scalar.
    const ByRow differences = by_row(squares_with(-1)), sums = by_row(squares_with(1));
    for (int64_t r = 0; r < count; ++r) {
      if (x_scale[r] == 0 || y_scale[r] == 0) continue;
      sum += 2 * std::atan(std::sqrt(differences[r] / sums[r]));
    }
  }
  return sum;
}

template <class T>
double angle_sum(int64_t rows, int64_t width, const T* x, const T* y) {
  return with_width<T>(width, [&](auto n) DEPTHSCOPE_INLINE { return sum_angles(rows, n, x, y); });
}

// Σ_{i≠j} u_i·u_j = |Σ u|² − Σ|u|² for unit rows u. A row of zeros has cosine 0 with any other.
template <class T, class Width>
double sum_cosines(int64_t rows, Width width, const T* x, const double* scales, double* sum) {
  std::fill_n(sum, width, 0.0);
  double units = 0;
  for (int64_t first = 0; first < rows; first += kLanes<double>) {
    const int64_t count = std::min(kLanes<double>, rows - first);
    const auto scaled = [&](int64_t r, int64_t i, auto piece) DEPTHSCOPE_INLINE {
      const auto v = widened(piece.load(x + (first + r) * width + i));
      return scales != nullptr ? hn::Mul(v, piece.with(Tag<double>()).load(scales + i)) : v;
    };
    const auto squares = row_squares<T>(count, width, scaled);
    units += double(kLanes<double> - hn::CountTrue(Tag<double>(), hn::Eq(squares, all(0.0))));
    const ByRow inverses = inverse_lengths(squares);
    for_pieces<Narrow<T>>(width, [&](int64_t i, auto piece) DEPTHSCOPE_INLINE {
      const auto wide = piece.with(Tag<double>());
      auto v = wide.load(sum + i);
      for (int64_t r = 0; r < count; ++r) v = hn::MulAdd(scaled(r, i, piece), all(inverses[r]), v);
      wide.store(v, sum + i);
    });
  }
  return sum_squares(width, sum) - units;
}

template <class T>
double cosine_sum(int64_t rows, int64_t width, const T* x, const double* scales, double* sum) {
  return with_width<T>(
      width, [&](auto n) DEPTHSCOPE_INLINE { return sum_cosines(rows, n, x, scales, sum); });
}

template <class T>
void add_column_squares(int64_t rows, int64_t width, const T* x, double* means, double* squares) {
  for_pieces<Narrow<T>>(width, [&](int64_t i, auto piece) DEPTHSCOPE_INLINE {
    const auto wide = piece.with(Tag<double>());
    auto mean = all(0.0), sum = wide.load(squares + i);
    if (means != nullptr) {
      for (int64_t r = 0; r < rows; ++r)
        mean = hn::Add(mean, widened(piece.load(x + r * width + i)));
      mean = hn::Div(mean, all(double(rows)));
      wide.store(mean, means + i);
    }
    for (int64_t r = 0; r < rows; ++r) {
      const auto distance = hn::Sub(widened(piece.load(x + r * width + i)), mean);
      sum = hn::MulAdd(distance, distance, sum);
    }
    wide.store(sum, squares + i);
  });
}

template <class T>
Peak peak(int64_t rows, int64_t width, const T* x) {
  Peak found;
  auto sizes = all(T(0));  // their sum is NaN only if one of them is
  for_pieces<Tag<T>>(width, [&](int64_t i, auto piece) DEPTHSCOPE_INLINE {
    auto tops = all(T(0));
    for (int64_t r = 0; r < rows; ++r) {
      const auto size = hn::Abs(piece.load(x + r * width + i));
      tops = hn::Max(tops, size);
      sizes = hn::Add(sizes, size);
    }
    const auto top = hn::MaxOfLanes(Tag<T>(), tops);
    if (!(hn::GetLane(top) > found.size)) return;
    found = {hn::GetLane(top), i + hn::FindFirstTrue(Tag<T>(), hn::Eq(tops, top))};
  });
  return std::isnan(total(sizes)) ? Peak{std::nan(""), 0} : found;
}
