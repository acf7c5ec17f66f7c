// Scale, add and normalise rows in one pass over memory. Each phase runs over a group of rows
// before the next begins, so that their sums across a vector are made together, and the processor
// need not wait for any one of them.

constexpr int64_t kNormGroup = 64;

// Of each row of a group. The mean is pivot + shift. Subtracting the two in turn loses nothing to a
// large mean.
template <class T>
struct RowMoments {
  std::array<T, kNormGroup> pivot, shift, squares;  // Σ(z − mean)²
};

// Writes `length` and `rstd` of a group's rows z, the first of which is row `first`.
template <class T>
HWY_INLINE void write_lengths(const Normalize<T>& p, int64_t first, int64_t rows, const T* z,
                              const RowMoments<T>& of) {
  const auto width = all(double(p.width)), eps = all(double(p.eps));
  for_pieces<Narrow<T>>(rows, [&](int64_t r, auto piece) DEPTHSCOPE_INLINE {
    const auto mean = hn::Add(widened(piece.load(&of.pivot[r])), widened(piece.load(&of.shift[r])));
    auto sum = widened(piece.load(&of.squares[r]));
    if (!hn::AllTrue(Tag<double>(), hn::And(hn::Gt(sum, all(1e-25)), hn::Lt(sum, all(1e35))))) {
      // Squares beyond float32's range are made again, in double.
      std::array<double, kLanes<double>> sums;
      hn::StoreU(sum, Tag<double>(), sums.data());
      for (int64_t i = 0; i < std::min(kLanes<double>, rows - r); ++i) {
        if (sums[i] > 1e-25 && sums[i] < 1e35) continue;
        const T* const row = z + (r + i) * p.width;
        sums[i] = p.kind == NormKind::layer ? moments(p.width, row).centred_squares
                                            : sum_squares(p.width, row);
        if (std::isinf(sums[i])) sums[i] = std::nan("");  // not a factor of 0
      }
      sum = hn::LoadU(Tag<double>(), sums.data());
    }
    const auto length = hn::Sqrt(hn::Add(sum, hn::Mul(hn::Mul(width, mean), mean)));
    const auto divisor = p.kind != NormKind::length
                             ? hn::Sqrt(hn::Add(hn::Div(sum, width), eps))
                             : hn::IfThenElse(hn::Lt(length, eps), eps, length);
    piece.store(narrowed<T>(length), p.length + first + r);
    piece.store(narrowed<T>(hn::Div(all(1.0), divisor)), p.rstd + first + r);
  });
}

template <class T, class Width>
void normalize_rows(const Normalize<T>& given, Width width) {
  const Normalize<T> p = given;                         // which no store can change
  const int64_t group = width <= 64 ? kNormGroup : 16;  // which stays in L1
  for (int64_t first = 0; first < p.rows; first += group) {
    const int64_t rows = std::min(group, p.rows - first), offset = first * width;
    const T* z = p.x + offset;
    T* const out = p.out + offset;
    if (p.y != nullptr || p.a != 1) {
      combine<T>(rows * width, p.a, z, p.b, p.y != nullptr ? p.y + offset : nullptr, out);
      z = out;
    }
    RowMoments<T> of;
    for (int64_t top = 0; top < rows; top += kLanes<T>) {
      auto shift = all(T(0));
      hn::StoreU(shift, Tag<T>(), &of.pivot[top]);
      if (p.kind == NormKind::layer) {
        shift = row_totals<T>(std::min(kLanes<T>, rows - top), [&](int64_t r) DEPTHSCOPE_INLINE {
          const T* const row = z + (top + r) * width;
          const auto pivot = all(of.pivot[top + r] = row[0]);
          auto sum = all(T(0));
          for_pieces<Tag<T>>(width, [&](int64_t i, auto piece) DEPTHSCOPE_INLINE {
            sum = hn::Add(sum, piece.keep(hn::Sub(piece.load(row + i), pivot)));
          });
          return sum;
        });
      }
      hn::StoreU(hn::Div(shift, all(T(width))), Tag<T>(), &of.shift[top]);
    }
    const auto centred = [&](int64_t r, int64_t i, auto piece) DEPTHSCOPE_INLINE {
      return hn::Sub(hn::Sub(piece.load(z + r * width + i), all(of.pivot[r])), all(of.shift[r]));
    };
    for (int64_t top = 0; top < rows; top += kLanes<T>) {
      const auto squares =
          row_totals<T>(std::min(kLanes<T>, rows - top), [&](int64_t r) DEPTHSCOPE_INLINE {
            auto sum = all(T(0));
            for_pieces<Tag<T>>(width, [&](int64_t i, auto piece) DEPTHSCOPE_INLINE {
              const auto v = piece.keep(centred(top + r, i, piece));
              if constexpr (std::is_integral_v<Width>) {
                fetch_next_page(p.normalized, offset + (top + r) * width + i);
                fetch_next_page(out, (top + r) * width + i);
              }
              sum = hn::MulAdd(v, v, sum);
            });
            return sum;
          });
      hn::StoreU(squares, Tag<T>(), &of.squares[top]);
    }
    write_lengths(p, first, rows, z, of);
    for (int64_t r = 0; r < rows; ++r) {
      const auto rstd = all(p.rstd[first + r]);
      for_pieces<Tag<T>>(width, [&](int64_t i, auto piece) DEPTHSCOPE_INLINE {
        auto v = hn::Mul(centred(r, i, piece), rstd);
        if (p.normalized != nullptr) piece.store(v, p.normalized + offset + r * width + i);
        if (p.gain != nullptr) v = hn::Mul(v, piece.load(p.gain + i));
        if (p.bias != nullptr) v = hn::Add(v, piece.load(p.bias + i));
        piece.store(v, out + r * width + i);
      });
    }
  }
}

template <class T>
void normalize(const Normalize<T>& p) {
  with_width<T>(p.width, [&](auto width) DEPTHSCOPE_INLINE { normalize_rows(p, width); });
}

// With g = gain ⊙ d_out: dz = rstd·(g − mean(g) − normalized·mean(g ⊙ normalized)). Only `layer`
// has the first mean; `length` has a sum for the second, and nothing where eps was the divisor.
template <class T, class Width>
void normalize_rows_gradient(const NormalizeGradient<T>& given, Width width) {
  const NormalizeGradient<T> p = given;
  const auto gained = [&](int64_t row, int64_t i, auto piece) DEPTHSCOPE_INLINE {
    const auto d = piece.load(p.d_out + row * width + i);
    return p.gain != nullptr ? hn::Mul(d, piece.load(p.gain + i)) : d;
  };
  const auto count = all(p.kind == NormKind::length ? 1 : T(width));
  for (int64_t first = 0; first < p.rows; first += kLanes<T>) {
    const int64_t rows = std::min(kLanes<T>, p.rows - first);
    const auto dots = row_totals<T>(rows, [&](int64_t r) DEPTHSCOPE_INLINE {
      auto dot = all(T(0));
      for_pieces<Tag<T>>(width, [&](int64_t i, auto piece) DEPTHSCOPE_INLINE {
        dot = hn::MulAdd(gained(first + r, i, piece),
                         piece.load(p.normalized + (first + r) * width + i), dot);
      });
      return dot;
    });
    const auto sums =
        p.kind != NormKind::layer
            ? all(T(0))
            : row_totals<T>(rows, [&](int64_t r) DEPTHSCOPE_INLINE {
                auto sum = all(T(0));
                for_pieces<Tag<T>>(width, [&](int64_t i, auto piece) DEPTHSCOPE_INLINE {
                  sum = hn::Add(sum, gained(first + r, i, piece));
                });
                return sum;
              });
    std::array<T, kLanes<T>> mean, along;
    hn::StoreU(hn::Div(sums, count), Tag<T>(), mean.data());
    hn::StoreU(hn::Div(dots, count), Tag<T>(), along.data());
    for (int64_t r = 0; r < rows; ++r) {
      const int64_t row = first + r;
      const bool is_short = p.kind == NormKind::length && p.length[row] < p.eps;
      const auto to_x = all(p.a * p.rstd[row]), to_y = all(p.b * p.rstd[row]);
      const auto row_mean = all(mean[r]), row_along = all(is_short ? 0 : along[r]);
      for_pieces<Tag<T>>(width, [&](int64_t i, auto piece) DEPTHSCOPE_INLINE {
        const int64_t at = row * width + i;
        const auto d = hn::NegMulAdd(piece.load(p.normalized + at), row_along,
                                     hn::Sub(gained(row, i, piece), row_mean));
        fetch_next_page(p.normalized, at);
        if (p.d_x != nullptr) {
          const auto term = hn::Mul(d, to_x);
          piece.store(p.adds_to_d_x ? hn::Add(piece.load(p.d_x + at), term) : term, p.d_x + at);
        }
        if (p.d_y != nullptr) {
          const auto term = hn::Mul(d, to_y);
          piece.store(p.adds_to_d_y ? hn::Add(piece.load(p.d_y + at), term) : term, p.d_y + at);
        }
      });
    }
  }
  if (p.d_gain == nullptr) return;
  for_pieces<Tag<T>>(width, [&](int64_t i, auto piece) DEPTHSCOPE_INLINE {
    auto d_gain = all(T(0)), d_bias = d_gain;
    for (int64_t row = 0; row < p.rows; ++row) {
      const int64_t at = row * width + i;
      const auto d = piece.load(p.d_out + at), unit = piece.load(p.normalized + at);
      d_gain = hn::MulAdd(d, unit, d_gain);
      d_bias = hn::Add(d_bias, d);
    }
    piece.store(d_gain, p.d_gain + i);
    piece.store(d_bias, p.d_bias + i);
  });
}

template <class T>
void normalize_gradient(const NormalizeGradient<T>& p) {
  with_width<T>(p.width, [&](auto width) DEPTHSCOPE_INLINE { normalize_rows_gradient(p, width); });
}
