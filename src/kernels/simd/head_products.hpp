// The products of one head whose probabilities are held whole. They are too small to repay the
// blocking of product(), and under a causal mask they pass over most of the hidden triangle. Each
// element is the same chain of multiply-adds as there.

// Of a causal head's matrices [keys, queries], those squares of this side that lie wholly above the
// diagonal are neither written nor read.
constexpr int64_t kBand = 16;

// The first query that is stored for a key.
template <class T>
HWY_INLINE int64_t first_in_band(const Head<T>& head, int64_t key) {
  return head.causal ? key / kBand * kBand : 0;
}

// Some rows of c = a·b. Whole vectors can be read of b.
template <class T>
struct RowsOfProduct {
  int64_t cols, depth;
  const T* a;
  int64_t a_row, a_depth;  // strides
  Operand<T> b;
  T* c;
  int64_t c_stride;
};

template <int kRows, int kVectors, class T, class Piece>
HWY_INLINE void head_tile(const RowsOfProduct<T>& p, int64_t row, int64_t col, Piece piece) {
  Vec<T> sum[kRows][kVectors];
  DEPTHSCOPE_UNROLL for (int r = 0; r < kRows; ++r) {
    DEPTHSCOPE_UNROLL for (int v = 0; v < kVectors; ++v) sum[r][v] = all(T(0));
  }
  constexpr int kUpperRows = (kRows + 1) / 2;  // as in tile()
  const T *upper = p.a + row * p.a_row, *lower = upper + kUpperRows * p.a_row, *b = p.b.data + col;
  int64_t left = p.depth;
  do {
    DEPTHSCOPE_UNROLL for (int r = 0; r < kRows; ++r) {
      const T* const half = r < kUpperRows ? upper : lower;
      const auto factor = all(half[r % kUpperRows * p.a_row]);
      DEPTHSCOPE_UNROLL for (int v = 0; v < kVectors; ++v) {
        sum[r][v] = hn::MulAdd(factor, hn::LoadU(Tag<T>(), b + v * kLanes<T>), sum[r][v]);
      }
    }
    upper = hidden_from_compiler(upper + p.a_depth);
    lower = hidden_from_compiler(lower + p.a_depth);
    b = hidden_from_compiler(b + p.b.stride);
  } while (--left > 0);
  T* c = p.c + row * p.c_stride + col;
  DEPTHSCOPE_UNROLL for (int r = 0; r < kRows; ++r, c = hidden_from_compiler(c + p.c_stride)) {
    DEPTHSCOPE_UNROLL for (int v = 0; v < kVectors; ++v) piece.store(sum[r][v], c + v * kLanes<T>);
  }
}

// rows_at(row, count) describes `count` rows of the result from that one on.
template <class T, class RowsAt>
HWY_INLINE void multiply_by_rows(int64_t rows, const RowsAt& rows_at) {
  constexpr int kRows = 8, kRowsOfPairs = kTileVectors == 4 ? 8 : 4;  // what the registers hold
  int64_t row = 0;
  for (; row + kRows <= rows; row += kRows) {
    const RowsOfProduct<T> p = rows_at(row, kRows);
    int64_t col = 0;
    for (; col + 2 * kLanes<T> <= p.cols; col += 2 * kLanes<T>) {
      for (int r = 0; r < kRows; r += kRowsOfPairs) {
        head_tile<kRowsOfPairs, 2>(p, r, col, Whole<Tag<T>>());
      }
    }
    for_pieces<Tag<T>>(p.cols - col, [&](int64_t i, auto piece) DEPTHSCOPE_INLINE {
      head_tile<kRows, 1>(p, 0, col + i, piece);
    });
  }
  for (; row < rows; ++row) {
    const RowsOfProduct<T> p = rows_at(row, 1);
    for_pieces<Tag<T>>(
        p.cols, [&](int64_t i, auto piece) DEPTHSCOPE_INLINE { head_tile<1, 1>(p, 0, i, piece); });
  }
}

// A head's rows of x, as tiles can read them: in place, or else from a copy in the workspace.
template <class T>
HWY_INLINE Operand<T> readable(const Head<T>& h, const T* x, int64_t rows, T* workspace) {
  if (h.size % kLanes<T> == 0 && h.stride * int64_t{sizeof(T)} <= kNearBytes) return {x, h.stride};
  pack<T>({x, h.stride}, rows, h.size, padded_row(h.size), workspace);
  return {workspace, padded_row(h.size)};
}

// logits [keys, queries] = by_key·by_queryᵀ
template <class T>
HWY_NOINLINE void pair_up(const Head<T>& head, const T* by_key, const T* by_query, T* logits,
                          T* workspace) {
  const Head<T> h = head;  // which no store can change
  const int64_t stride = padded_row(h.queries);
  const int64_t cols = (h.queries + kLanes<T> - 1) / kLanes<T> * kLanes<T>;
  pack<T>({by_query, h.stride, true}, h.size, h.queries, stride, workspace);
  multiply_by_rows<T>(h.keys, [&](int64_t key, int64_t /*count*/) DEPTHSCOPE_INLINE {
    const int64_t first = first_in_band(h, key);
    return RowsOfProduct<T>{cols - first,
                            h.size,
                            by_key + key * h.stride,
                            h.stride,
                            1,
                            {workspace + first, stride},
                            logits + key * stride + first,
                            stride};
  });
}

// out = weightsᵀ·by_key, with a row for each query
template <class T>
HWY_NOINLINE void sum_over_keys(const Head<T>& head, const T* weights, const T* by_key, T* out,
                                T* workspace) {
  const Head<T> h = head;
  const Operand<T> b = readable(h, by_key, h.keys, workspace);
  multiply_by_rows<T>(h.queries, [&](int64_t query, int64_t count) DEPTHSCOPE_INLINE {
    const int64_t keys = h.causal ? std::min(h.keys, query + count) : h.keys;
    return RowsOfProduct<T>{
        h.size,  keys, weights + query, 1, padded_row(h.queries), b, out + query * h.stride,
        h.stride};
  });
}

// out = weights·by_query, with a row for each key
template <class T>
HWY_NOINLINE void sum_over_queries(const Head<T>& head, const T* weights, const T* by_query, T* out,
                                   T* workspace) {
  const Head<T> h = head;
  const int64_t stride = padded_row(h.queries);
  const Operand<T> b = readable(h, by_query, h.queries, workspace);
  multiply_by_rows<T>(h.keys, [&](int64_t key, int64_t /*count*/) DEPTHSCOPE_INLINE {
    const int64_t first = h.causal ? key : 0;
    return RowsOfProduct<T>{h.size, h.queries - first, weights + key * stride + first, stride,
                            1,      at(b, first, 0),   out + key * h.stride,           h.stride};
  });
  for (int64_t key = h.keys; key < h.queries; ++key)
    std::fill_n(out + key * h.stride, h.size, T(0));
}
