// Rotary position embeddings: each pair of features (x, y) becomes (x·cos − y·sin, x·sin + y·cos).

// Pair j is the features j and j + half.
template <class T>
HWY_INLINE void rotate_halves(int64_t half, const T* angles, T direction, const T* from, T* to) {
  for_pieces<Tag<T>>(half, [&](int64_t j, auto piece) DEPTHSCOPE_INLINE {
    const auto sine = hn::Mul(all(direction), piece.load(angles + j)),
               cosine = piece.load(angles + half + j);
    const auto x = piece.load(from + j), y = piece.load(from + half + j);
    piece.store(hn::Sub(hn::Mul(x, cosine), hn::Mul(y, sine)), to + j);
    piece.store(hn::Add(hn::Mul(x, sine), hn::Mul(y, cosine)), to + half + j);
  });
}

template <class T>
HWY_INLINE void rotate_neighbours(int64_t features, const T* angles, T direction, const T* from,
                                  T* to) {
#if HWY_TARGET == HWY_SCALAR
  for (int64_t j = 0; j < features; j += 2) rotate_halves(1, angles + j, direction, from + j, to + j);
#else
  const auto signs = hn::OddEven(all(direction), all(-direction));
  for_pieces<Tag<T>>(features, [&](int64_t j, auto piece) DEPTHSCOPE_INLINE {
    const auto both = piece.load(angles + j), pairs = piece.load(from + j);
    const auto sine = hn::Mul(signs, hn::DupEven(both));
    piece.store(hn::Add(hn::Mul(pairs, hn::DupOdd(both)),
                        hn::Mul(hn::Reverse2(Tag<T>(), pairs), sine)), to + j);
  });
#endif
}

template <class T>
void rotate(const Rotate<T>& given) {
  const Rotate<T> p = given;
  const auto [head_size, features, halves] = p.rotation;
  int64_t position = p.first_row % p.positions;
  for (int64_t row = p.first_row; row < p.first_row + p.rows; ++row) {
    const T* const angles = p.table + position * features;
    for (int64_t head = row * p.width; head < (row + 1) * p.width; head += head_size) {
      halves ? rotate_halves(features / 2, angles, p.direction, p.x + head, p.out + head)
             : rotate_neighbours(features, angles, p.direction, p.x + head, p.out + head);
      if (features == head_size || p.x == p.out) continue;
      std::copy(p.x + head + features, p.x + head + head_size, p.out + head + features);
    }
    if (++position == p.positions) position = 0;
  }
}
