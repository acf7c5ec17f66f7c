// Scale, add and normalise rows in one pass over memory. Each phase runs over a group of rows
// before the next begins, so that their sums across a vector are made together.

constexpr int64_t kNormGroup = 16;

// A vector of partial sums for each row of a group.
template <class T>
struct RowSums {
  Vec<T> of[kNormGroup];

  // A defaulted constructor would not be compiled for this instruction set, which NEON needs.
  HWY_INLINE RowSums() {}  // NOLINT(modernize-use-equals-default)

  HWY_INLINE std::array<T, kNormGroup> totals(int64_t rows) {
    for (int64_t r = rows; r < kNormGroup; ++r) of[r] = all(T(0));
    std::array<T, kNormGroup> sums;
    for (int64_t r = 0; r < kNormGroup; r += kLanes<T>) total_each(of + r, &sums[r]);
    return sums;
  }
};

// Writes `length` and `rstd` of a group's rows, from each one's mean and Σ(z − mean)².
template <class T>
HWY_INLINE void write_lengths(const Normalize<T>& p, int64_t first, int64_t rows,
                              const double* means, const double* squares) {
  const auto width = all(double(p.width)), eps = all(double(p.eps));
  std::array<double, kNormGroup> lengths, inverses;
  for (int64_t r = 0; r < kNormGroup; r += kLanes<double>) {
    const auto mean = hn::LoadU(Tag<double>(), means + r),
               sum = hn::LoadU(Tag<double>(), squares + r);
    const auto length = hn::Sqrt(hn::Add(sum, hn::Mul(hn::Mul(width, mean), mean)));
    const auto divisor = p.kind != NormKind::length
                             ? hn::Sqrt(hn::Add(hn::Div(sum, width), eps))
                             : hn::IfThenElse(hn::Lt(length, eps), eps, length);
    hn::StoreU(length, Tag<double>(), &lengths[r]);
    hn::StoreU(hn::Div(all(1.0), divisor), Tag<double>(), &inverses[r]);
  }
  for (int64_t r = 0; r < rows; ++r) {
    p.length[first + r] = T(lengths[r]);
    p.rstd[first + r] = T(inverses[r]);
  }
}

template <class T>
void normalize(const Normalize<T>& p) {
  const int64_t width = p.width;
  const bool centred = p.kind == NormKind::layer;
  const T *const gain = p.gain, *const bias = p.bias;
  for (int64_t first = 0; first < p.rows; first += kNormGroup) {
    const int64_t rows = std::min(kNormGroup, p.rows - first), offset = first * width;
    const T* z = p.x + offset;
    T* const out = p.out + offset;
    if (p.y != nullptr || p.a != 1) {
      combine<T>(rows * width, p.a, z, p.b, p.y != nullptr ? p.y + offset : nullptr, out);
      z = out;
    }
    // The mean is pivot + shift. Subtracting the two in turn loses nothing to a large mean.
    std::array<T, kNormGroup> pivot{}, shift{};
    RowSums<T> sums;
    for (int64_t r = 0; centred && r < rows; ++r) {
      pivot[r] = z[r * width];
      auto sum = all(T(0));
      for_pieces<Tag<T>>(width, [&](int64_t i, auto piece) DEPTHSCOPE_INLINE {
        sum = hn::Add(sum, piece.keep(hn::Sub(piece.load(z + r * width + i), all(pivot[r]))));
      });
      sums.of[r] = sum;
    }
    if (centred) shift = sums.totals(rows);
    for (T& value : shift) value /= T(width);
    for (int64_t r = 0; r < rows; ++r) {
      auto sum = all(T(0));
      for_pieces<Tag<T>>(width, [&](int64_t i, auto piece) DEPTHSCOPE_INLINE {
        const auto v = piece.keep(
            hn::Sub(hn::Sub(piece.load(z + r * width + i), all(pivot[r])), all(shift[r])));
        fetch_next_page(p.normalized, offset + r * width + i);
        fetch_next_page(out, r * width + i);
        sum = hn::MulAdd(v, v, sum);
      });
      sums.of[r] = sum;
    }
    const std::array<T, kNormGroup> totals = sums.totals(rows);
    std::array<double, kNormGroup> means, squares;
    for (int64_t r = 0; r < kNormGroup; ++r) {
      means[r] = double(pivot[r]) + shift[r];
      squares[r] = totals[r];
    }
    for (int64_t r = 0; r < rows; ++r) {
      double& sum = squares[r];
      if (sum > 1e-25 && sum < 1e35) continue;
      // Squares beyond float32's range are made again, in double.
      sum = centred ? moments(width, z + r * width).centred_squares
                    : sum_squares(width, z + r * width);
      if (std::isinf(sum)) sum = std::numeric_limits<double>::quiet_NaN();  // not a factor of 0
    }
    write_lengths(p, first, rows, means.data(), squares.data());
    T* const normalized = p.normalized != nullptr ? p.normalized + offset : nullptr;
    for (int64_t r = 0; r < rows; ++r) {
      const auto rstd = all(p.rstd[first + r]), first_part = all(pivot[r]), rest = all(shift[r]);
      for_pieces<Tag<T>>(width, [&](int64_t i, auto piece) DEPTHSCOPE_INLINE {
        auto v = hn::Mul(hn::Sub(hn::Sub(piece.load(z + r * width + i), first_part), rest), rstd);
        if (normalized != nullptr) piece.store(v, normalized + r * width + i);
        if (gain != nullptr) v = hn::Mul(v, piece.load(gain + i));
        if (bias != nullptr) v = hn::Add(v, piece.load(bias + i));
        piece.store(v, out + r * width + i);
      });
    }
  }
}

// With g = gain ⊙ d_out: dz = rstd·(g − mean(g) − normalized·mean(g ⊙ normalized)). Only `layer`
// has the first mean; `length` has a sum for the second, and nothing where eps was the divisor.
template <class T>
void normalize_gradient(const NormalizeGradient<T>& p) {
  const int64_t width = p.width;
  const T *const d_out = p.d_out, *const normalized = p.normalized, *const gain = p.gain;
  T *const d_x = p.d_x, *const d_y = p.d_y;
  const auto gained = [&](int64_t row, int64_t i, auto piece) DEPTHSCOPE_INLINE {
    const auto d = piece.load(d_out + row * width + i);
    return gain != nullptr ? hn::Mul(d, piece.load(gain + i)) : d;
  };
  for (int64_t first = 0; first < p.rows; first += kNormGroup) {
    const int64_t end = std::min(first + kNormGroup, p.rows);
    RowSums<T> sums, dots;
    for (int64_t row = first; row < end; ++row) {
      auto sum = all(T(0)), dot = sum;
      for_pieces<Tag<T>>(width, [&](int64_t i, auto piece) DEPTHSCOPE_INLINE {
        const auto g = gained(row, i, piece);
        sum = hn::Add(sum, g);
        dot = hn::MulAdd(g, piece.load(normalized + row * width + i), dot);
      });
      sums.of[row - first] = sum;
      dots.of[row - first] = dot;
    }
    std::array<T, kNormGroup> mean{}, along = dots.totals(end - first);
    if (p.kind == NormKind::layer) mean = sums.totals(end - first);
    const T count = p.kind == NormKind::length ? 1 : T(width);
    for (int64_t r = 0; r < kNormGroup; ++r) {
      mean[r] /= count;
      along[r] /= count;
    }
    for (int64_t row = first; p.kind == NormKind::length && row < end; ++row) {
      if (p.length[row] < p.eps) along[row - first] = 0;
    }
    for (int64_t row = first; row < end; ++row) {
      const auto to_x = all(p.a * p.rstd[row]), to_y = all(p.b * p.rstd[row]);
      const auto row_mean = all(mean[row - first]), row_along = all(along[row - first]);
      for_pieces<Tag<T>>(width, [&](int64_t i, auto piece) DEPTHSCOPE_INLINE {
        const auto d = hn::NegMulAdd(piece.load(normalized + row * width + i), row_along,
                                     hn::Sub(gained(row, i, piece), row_mean));
        fetch_next_page(normalized, row * width + i);
        if (d_x != nullptr) piece.store(hn::Mul(d, to_x), d_x + row * width + i);
        if (d_y != nullptr) piece.store(hn::Mul(d, to_y), d_y + row * width + i);
      });
    }
  }
  if (p.d_gain == nullptr) return;
  for_pieces<Tag<T>>(width, [&](int64_t i, auto piece) DEPTHSCOPE_INLINE {
    auto d_gain = all(T(0)), d_bias = d_gain;
    for (int64_t row = 0; row < p.rows; ++row) {
      const auto d = piece.load(d_out + row * width + i);
      d_gain = hn::MulAdd(d, piece.load(normalized + row * width + i), d_gain);
      d_bias = hn::Add(d_bias, d);
    }
    piece.store(d_gain, p.d_gain + i);
    piece.store(d_bias, p.d_bias + i);
  });
}
