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

template <class T, class Width>
HWY_INLINE void rotate_neighbours(Width features, const T* angles, T direction, const T* from,
                                  T* to) {
#if HWY_TARGET == HWY_SCALAR
  for (int64_t j = 0; j < features; j += 2)
    rotate_halves(1, angles + j, direction, from + j, to + j);
#else
  const auto signs = hn::OddEven(all(direction), all(-direction));
  for_pieces<Tag<T>>(features, [&](int64_t j, auto piece) DEPTHSCOPE_INLINE {
    const auto both = piece.load(angles + j), pairs = piece.load(from + j);
    const auto sine = hn::Mul(signs, hn::DupEven(both));
    piece.store(
        hn::Add(hn::Mul(pairs, hn::DupOdd(both)), hn::Mul(hn::Reverse2(Tag<T>(), pairs), sine)),
        to + j);
  });
#endif
}

// turn(angles, from, to) for each head.
template <class T, class Turn>
HWY_INLINE void for_heads_of(const Rotate<T>& given, const Turn& turn) {
  const Rotate<T> p = given;
  const int64_t head_size = p.rotation.head_size, features = p.rotation.features;
  int64_t position = p.first_row % p.positions;
  for (int64_t row = p.first_row; row < p.first_row + p.rows; ++row) {
    for (int64_t head = row * p.width; head < (row + 1) * p.width; head += head_size) {
      turn(p.table + position * features, p.x + head, p.out + head);
    }
    if (++position == p.positions) position = 0;
  }
}

template <class T>
void rotate(const Rotate<T>& p) {
  const T direction = p.direction;
  const int64_t features = p.rotation.features, first = p.first_row * p.width;
  if (features < p.rotation.head_size && p.x != p.out) {
    std::copy_n(p.x + first, p.rows * p.width, p.out + first);
  }
  if (p.rotation.halves) {
    return for_heads_of(p, [&](const T* angles, const T* from, T* to) DEPTHSCOPE_INLINE {
      rotate_halves(features / 2, angles, direction, from, to);
    });
  }
  with_width<T>(features, [&](auto n) DEPTHSCOPE_INLINE {
    for_heads_of(p, [&](const T* angles, const T* from, T* to)
                        DEPTHSCOPE_INLINE { rotate_neighbours(n, angles, direction, from, to); });
  });
}
