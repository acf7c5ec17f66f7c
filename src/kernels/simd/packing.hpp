// Transposes, and copies of blocks into the layout that the tiles read fastest.

// Transposes kLanes vectors: first the squares within each block of 16 bytes, where shuffles are
// cheapest, and then the squares of blocks.
template <class T>
HWY_INLINE void transpose_vectors([[maybe_unused]] Vec<T>* v) {
#if HWY_TARGET != HWY_SCALAR
  constexpr int kSide = kLanes<T>, kBlock = 16 / sizeof(T);
  const Tag<T> tag;
  const auto for_pairs = [&](int apart, const auto& exchange) DEPTHSCOPE_INLINE {
    DEPTHSCOPE_UNROLL for (int r = 0; r < kSide; ++r) {
      if ((r & apart) == 0) exchange(v[r], v[r + apart]);
    }
  };
  const auto interleave = [&](Vec<T>& a, Vec<T>& b) DEPTHSCOPE_INLINE {
    const Vec<T> lower = hn::InterleaveLower(tag, a, b);
    b = hn::InterleaveUpper(tag, a, b);
    a = lower;
  };
  if constexpr (kBlock == 4) for_pairs(2, interleave);
  for_pairs(1, interleave);
  if constexpr (kSide == 4 * kBlock) {
    for_pairs(kBlock, [&](Vec<T>& a, Vec<T>& b) DEPTHSCOPE_INLINE {
      const Vec<T> even = hn::OddEvenBlocks(hn::SwapAdjacentBlocks(b), a);
      b = hn::OddEvenBlocks(b, hn::SwapAdjacentBlocks(a));
      a = even;
    });
  }
  if constexpr (kSide > kBlock) {
    for_pairs(kSide / 2, [&](Vec<T>& a, Vec<T>& b) DEPTHSCOPE_INLINE {
      const Vec<T> lower = hn::ConcatLowerLower(tag, b, a);
      b = hn::ConcatUpperUpper(tag, b, a);
      a = lower;
    });
  }
#endif
}

// to [cols, kLanes] = the transpose of from [rows, cols], with zeros for rows beyond.
template <class T, class Piece>
HWY_INLINE void transpose_square(const T* from, int64_t from_stride, int64_t rows, Piece piece,
                                 int64_t cols, T* to, int64_t to_stride) {
  Vec<T> v[kLanes<T>];
  DEPTHSCOPE_UNROLL for (int r = 0; r < kLanes<T>; ++r) {
    v[r] = r < rows ? piece.load(from) : all(T(0));
    from = hidden_from_compiler(from + from_stride);
  }
  transpose_vectors<T>(v);
  DEPTHSCOPE_UNROLL for (int r = 0; r < kLanes<T>; ++r) {
    if (r < cols) hn::StoreU(v[r], Tag<T>(), to);
    to = hidden_from_compiler(to + to_stride);
  }
}

template <class T>
void transpose(int64_t rows, int64_t cols, const T* x, T* out, int64_t out_stride) {
  constexpr int64_t kSide = kLanes<T>;
  const int64_t whole_rows = rows / kSide * kSide, whole_cols = cols / kSide * kSide;
  for (int64_t col = 0; col < whole_cols; col += kSide) {
    for (int64_t row = 0; row < whole_rows; row += kSide) {
      transpose_square(x + row * cols + col, cols, kSide, Whole<Tag<T>>(), kSide,
                       out + col * out_stride + row, out_stride);
    }
  }
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t col = row < whole_rows ? whole_cols : 0; col < cols; ++col) {
      out[col * out_stride + row] = x[row * cols + col];
    }
  }
}

// Copies a [depth, cols] block into panels [depth, panel], filling last vectors up with zeros.
template <class T>
HWY_NOINLINE void pack(Operand<T> from, int64_t depth, int64_t cols, int64_t panel, T* to) {
  if (!from.transposed) {
    const int64_t ahead = 1024 / cols;  // rows; the processor does not foresee such short ones
    for (int64_t k = 0; k < depth; ++k) {
      fetch(from.data, (k + ahead) * from.stride, cols);
      for (int64_t col = 0; col < cols; col += panel) {
        const T* source = from.data + k * from.stride + col;
        T* target = to + col * depth + k * panel;
        for_pieces<Tag<T>>(std::min(panel, cols - col),
                           [&](int64_t i, auto piece) DEPTHSCOPE_INLINE {
                             hn::StoreU(piece.load(source + i), Tag<T>(), target + i);
                           });
      }
    }
    return;
  }
  constexpr int64_t kSide = kLanes<T>;
  for (int64_t col = 0; col < cols; col += kSide) {
    const T* source = from.data + col * from.stride;
    T* target = to + col / panel * panel * depth + col % panel;
    int64_t k = 0;
    for (; col + kSide <= cols && k + kSide <= depth; k += kSide) {
      transpose_square(source + k, from.stride, kSide, Whole<Tag<T>>(), kSide, target + k * panel,
                       panel);
    }
    for (; k < depth; k += kSide) {
      const int64_t part = std::min(kSide, depth - k);
      transpose_square(source + k, from.stride, cols - col, Part<Tag<T>>{part}, part,
                       target + k * panel, panel);
    }
  }
}
