// Matrix products: register tiles, fed straight from small operands and from packed blocks of
// large ones.

// A block of b [kBlockDepth, kBlockBytes] stays in L2 while the rows of a pass by.
constexpr int64_t kBlockDepth = 256;
constexpr int64_t kBlockBytes = 1024;
// Rows further apart than this fall into too few sets of L1 to be read in place.
constexpr int64_t kNearBytes = 1024;

template <class T>
HWY_INLINE Operand<T> at(Operand<T> x, int64_t row, int64_t col) {
  x.data += x.transposed ? col * x.stride + row : row * x.stride + col;
  return x;
}

template <class T>
HWY_INLINE void add_block(Lookahead& lookahead, Operand<T> x, int64_t rows, int64_t cols) {
  if (x.transposed) std::swap(rows, cols);
  lookahead.add_rows(x.data, rows, cols * sizeof(T), x.stride * sizeof(T));
}

// The workspace holds a strip of a, then the panels of b, and then a rounded bias.
constexpr int64_t kPanelsStart = kBlockDepth * 64;

// A product whose b fits one block, and with `pack_b` lies in the workspace's panels.
template <class T, bool kPairs>
void multiply_block(const Product<T>& p, bool pack_b, T* workspace) {
  constexpr int64_t kPanel = kTileVectors * kLanes<T>, kNear = kNearBytes / sizeof(T);
  const bool pack_a = p.a.transposed && p.a.stride > kNear;
  T *const strip = workspace, *const panels = workspace + kPanelsStart;

  Tiles<T> t;
  t.depth = p.k;
  t.a_row = p.a.transposed ? 1 : p.a.stride;
  t.a_depth = pack_a ? kStripRows : p.a.transposed ? p.a.stride : 1;
  t.b_stride = pack_b ? kPanel : p.b.stride;
  t.start_stride = p.accumulate ? p.c_stride : 0;
  t.c_stride = p.c_stride;
  // A large block fetches its own next rows first.
  const bool is_large = p.is_large();
  Lookahead next_rows(p.lookahead);
  t.lookahead = is_large ? &next_rows : p.lookahead;
  t.fetches_c = is_large && p.c_stride > p.n;
  // With several panels, the rows of a are read again, and half a strip of them stays in L1.
  const bool is_one_strip = !is_large && !pack_a && p.n <= kPanel && p.n % kLanes<T> == 0;
  const int64_t most_rows = is_one_strip              ? p.m
                            : pack_a || p.n <= kPanel ? kStripRows
                                                      : kStripRows / 2;
  for (int64_t row = 0; row < p.m; row += most_rows) {
    const int64_t rows = std::min(p.m - row, most_rows);
    const T* const a = at(p.a, row, 0).data;
    if (is_large) {
      const int64_t next = std::min(p.m - row - rows, most_rows);
      next_rows.clear();
      if (!p.a.transposed) add_block(next_rows, at(p.a, row + rows, 0), next, p.k);
      if (!t.fetches_c)
        add_block<T>(next_rows, {p.c + (row + rows) * p.c_stride, p.c_stride}, next, p.n);
    }
    if (pack_a) pack<T>({a, p.a.stride}, p.k, rows, kStripRows, strip);
    for (int64_t col = 0; col < p.n; col += kPanel) {
      t.a = pack_a ? strip : a;
      t.b = pack_b ? panels + col * p.k : p.b.data + col;
      t.c = p.c + row * p.c_stride + col;
      t.start = p.accumulate ? t.c : p.bias != nullptr ? p.bias + col : nullptr;
      multiply_strip<T, kPairs>(t, rows, std::min(kPanel, p.n - col));
    }
  }
}

template <class T>
void block_product(const Product<T>& p, T* workspace) {
  constexpr int64_t kPanel = kTileVectors * kLanes<T>, kNear = kNearBytes / sizeof(T);
  const bool rounds = p.rounds_b && is_16_bit(p.format);
  const bool pack_b = rounds || p.b.transposed || p.n % kLanes<T> != 0 ||
                      p.b.stride % kLanes<T> != 0 || p.b.stride > kNear;
  T* const panels = workspace + kPanelsStart;
  if (pack_b) pack(p.b, p.k, p.n, kPanel, panels);
  if (rounds) round_in_place(p.format, (p.n + kPanel - 1) / kPanel * kPanel * p.k, panels);
  multiply_block<T, false>(p, pack_b, workspace);
}

// Cuts a product into blocks of b that are at most `depth` deep.
template <class T>
HWY_INLINE void product_by_blocks(const Product<T>& p, int64_t depth,
                                  void (*multiply)(const Product<T>&, T*), T* workspace) {
  constexpr int64_t kBlockCols = kBlockBytes / sizeof(T);
  constexpr int64_t kBiasStart = kPanelsStart + kBlockDepth * kBlockCols;
  static_assert(kBiasStart + 2 * kBlockCols <= kWorkspace);
  if (p.m == 0) return;
  // In a weight's gradient, a and b are both activations, which come from memory or another core.
  // Wider blocks pack a less often. If the rows are short, thin blocks of whole rows can all be
  // fetched ahead, but for the first.
  const bool is_wide = p.is_large() && p.a.transposed && !p.b.transposed;
  const int64_t width = is_wide ? 2 * kBlockCols : kBlockCols;
  const bool takes_whole_rows =
      is_wide && std::max(p.a.stride, p.b.stride) <= width && p.m * p.n <= kBlockDepth * kBlockCols;
  if (is_wide) depth /= takes_whole_rows ? 4 : 2;
  for (int64_t col = 0; col < p.n; col += width) {
    const int64_t cols = std::min(width, p.n - col);
    const T* bias = p.bias != nullptr ? p.bias + col : nullptr;
    if (bias != nullptr && p.rounds_b && is_16_bit(p.format)) {
      T* const rounded = workspace + kBiasStart;
      std::copy_n(bias, cols, rounded);
      round_in_place(p.format, cols, rounded);
      bias = rounded;
    }
    for (int64_t k = 0; k < p.k; k += depth) {
      Lookahead next_block(p.lookahead);
      if (p.is_large()) {
        const int64_t next_k = k + depth < p.k ? k + depth : 0,
                      next_col = next_k > 0 ? col : col + cols;
        const int64_t next_depth = next_col < p.n ? std::min(depth, p.k - next_k) : 0;
        if (next_depth > 0)
          add_block(next_block, at(p.b, next_k, next_col), next_depth,
                    std::min(width, p.n - next_col));
        if (takes_whole_rows) add_block(next_block, at(p.a, 0, next_k), p.m, next_depth);
      }
      multiply({p.m, cols, std::min(depth, p.k - k), at(p.a, 0, k), at(p.b, k, col), p.c + col,
                p.c_stride, bias, p.accumulate || k > 0, p.is_large() ? &next_block : p.lookahead,
                p.format, p.rounds_b},
               workspace);
    }
  }
}

template <class T>
void product(const Product<T>& p, T* workspace) {
  const bool is_one_block = p.k <= kBlockDepth && p.n * int64_t{sizeof(T)} <= kBlockBytes;
  if (is_one_block && p.m > 0 && !p.is_large() && !is_16_bit(p.format))
    return block_product(p, workspace);
  product_by_blocks(p, kBlockDepth, block_product<T>, workspace);
}
