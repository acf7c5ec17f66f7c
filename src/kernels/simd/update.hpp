// One optimiser step on a range of weights.

template <bool kAdam, bool kMeasure, bool kRounds, class T>
DEPTHSCOPE_INTERLEAVED UpdateSummary update_with(const Update<T>& u) {
  T *const weights = u.weights, *const first = u.m, *const second = u.v;
  const T* const gradient = u.gradient;
  // SGD folds the scale into the rate: the scaled gradient alone may be beyond T's range.
  const auto scale = all(T(u.gradient_scale)),
             rate = all(T(kAdam ? u.rate : u.rate * u.gradient_scale));
  const auto beta1 = all(T(u.beta1)), rest1 = all(T(1 - u.beta1));
  const auto beta2 = all(T(u.beta2)), rest2 = all(T(1 - u.beta2));
  const auto keep = all(T(u.keep)), root_scale = all(T(u.root_scale)), eps = all(T(u.eps));
  const auto zero = all(T(0));
  auto poison = zero;  // x·0 is NaN unless x is finite
  auto old_squares = all(0.0), change_squares = old_squares;
  int64_t changed = 0;
  const auto stored = [](Vec<T> v) DEPTHSCOPE_INLINE {
    if constexpr (kRounds) v = Bfloat16::nearest(v);
    return v;
  };
  struct Moved {
    Vec<T> m, v, old, now;
  };
  const auto move = [&](int64_t i, auto piece) DEPTHSCOPE_INLINE {
    auto direction = piece.load(gradient + i), m = zero, v = zero;
    if constexpr (kAdam) {
      const auto g = hn::Mul(direction, scale);
      m = stored(hn::MulAdd(beta1, piece.load(first + i), hn::Mul(rest1, g)));
      v = stored(hn::MulAdd(beta2, piece.load(second + i), hn::Mul(hn::Mul(rest2, g), g)));
      direction = hn::Div(m, hn::MulAdd(hn::Sqrt(v), root_scale, eps));
    }
    const auto old = piece.load(weights + i);
    return Moved{m, v, old, piece.keep(stored(hn::NegMulAdd(rate, direction, hn::Mul(keep, old))))};
  };
  for_pieces_side_by_side<Tag<T>>(
      u.size, move, [&](int64_t i, auto piece, const Moved& moved) DEPTHSCOPE_INLINE {
        const auto [m, v, old, now] = moved;
        // Every thread has just read these weights.
        prefetch_for_writing(reinterpret_cast<uintptr_t>(weights + i) + kPageBytes);
        if constexpr (kAdam) {
          for (const T* moment : {first, second}) fetch(moment, i + kPageBytes / sizeof(T), 1);
          piece.store(m, first + i);
          piece.store(v, second + i);
        }
        piece.store(now, weights + i);
        poison = hn::MulAdd(hn::Add(now, v), zero, poison);
        if constexpr (kMeasure) {
          old_squares = add_squares(old_squares, old);
          change_squares = add_squares(change_squares, hn::Sub(now, old));
          changed += kLanes<T> - int64_t(hn::CountTrue(Tag<T>(), hn::Eq(now, old)));
        }
      });
  const int64_t count = kMeasure ? u.size : 0;
  return {total(poison) == 0, total(old_squares), total(change_squares), count, count - changed};
}

template <bool kAdam, class T>
UpdateSummary update_by(const Update<T>& u) {
  constexpr bool kCanRound = std::is_same_v<T, float>;
  if (u.in_bfloat16) {
    return u.measure ? update_with<kAdam, true, kCanRound>(u)
                     : update_with<kAdam, false, kCanRound>(u);
  }
  return u.measure ? update_with<kAdam, true, false>(u) : update_with<kAdam, false, false>(u);
}

template <class T>
UpdateSummary sgd_update(const Update<T>& u) {
  return update_by<false>(u);
}

template <class T>
UpdateSummary adamw_update(const Update<T>& u) {
  return update_by<true>(u);
}
