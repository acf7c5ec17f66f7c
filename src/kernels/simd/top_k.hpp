// The largest few values of each row.

template <class T>
void top_k(const TopK<T>& p, T* workspace) {
  const Whole<Tag<T>> whole;
  constexpr T kTaken = -std::numeric_limits<T>::infinity();
  const auto lowest = all(std::numeric_limits<T>::lowest()), taken = all(kTaken);
  T* const left = workspace;
  for (int64_t row = 0; row < p.rows; ++row) {
    for_pieces<Tag<T>>(p.width, [&](int64_t i, auto piece) DEPTHSCOPE_INLINE {
      auto x = piece.load(p.x + row * p.width + i);
      if (p.bias != nullptr) x = hn::Add(x, piece.load(p.bias + i));
      x = hn::IfThenElse(hn::Gt(x, lowest), x, lowest);
      whole.store(hn::IfThenElse(hn::FirstN(Tag<T>(), std::min(p.width - i, kLanes<T>)), x, taken),
                  left + i);
    });
    for (int64_t rank = 0; rank < p.k; ++rank) {
      auto best = taken;
      for (int64_t i = 0; i < p.width; i += kLanes<T>) best = hn::Max(best, whole.load(left + i));
      best = hn::MaxOfLanes(Tag<T>(), best);
      int64_t i = 0;
      while (hn::AllFalse(Tag<T>(), hn::Eq(whole.load(left + i), best))) i += kLanes<T>;
      const auto values = whole.load(left + i);
      const int64_t lane = hn::FindFirstTrue(Tag<T>(), hn::Eq(values, best));
      const auto is_it = hn::Eq(hn::Iota(Tag<T>(), 0), all(T(lane)));
      whole.store(hn::IfThenElse(is_it, taken, values), left + i);
      p.chosen[row * p.k + rank] = static_cast<int32_t>(i + lane);
    }
  }
}
