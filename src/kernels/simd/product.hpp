// Matrix products: a register tile, fed straight from small operands and from packed blocks of
// large ones.

// 6 × 4 sums, 4 vectors of b and a broadcast of a need 29 of 32 registers; 6 × 2 needs 15 of 16.
constexpr int kTileRows = 6;
constexpr int kTileVectors = HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_NEON ? 4 : 2;
// A block of b [kBlockDepth, kBlockBytes] stays in L2 while the rows of a pass by.
constexpr int64_t kBlockDepth = 256;
constexpr int64_t kBlockBytes = 1024;
// Rows further apart than this fall into too few sets of L1 to be read in place.
constexpr int64_t kNearBytes = 512;
// Rows of a transposed a that are packed together: 8 tiles.
constexpr int64_t kStripRows = 48;
// One line of the lookahead is fetched for this many turns of a tile's loop.
constexpr int64_t kDepthPerLine = 2;

template <class T>
struct Tile {
  int64_t depth;
  const T* a;
  int64_t a_row, a_depth;  // strides
  const T* b;              // whole vectors can be read
  int64_t b_stride;
  const T* start;  // what the sums start from, or null
  int64_t start_stride;
  T* c;
  int64_t c_stride;
  int64_t last_lanes;  // in each row's last vector; fewer than all only if kMasksAreSafe
};

// With kPairs, each element of a and of b is a word that holds two bfloat16 numbers.
template <class T, bool kPairs, int kRows, int kVectors>
HWY_NOINLINE void tile(const Tile<T>& t) {
  const Whole<Tag<T>> whole;
  const Part<Tag<T>> last{t.last_lanes};
  const bool ragged = kMasksAreSafe && t.last_lanes < kLanes<T>;
  Vec<T> sum[kRows][kVectors];
  DEPTHSCOPE_UNROLL for (int r = 0; r < kRows; ++r) {
    DEPTHSCOPE_UNROLL for (int v = 0; v < kVectors; ++v) sum[r][v] = all(T(0));
  }
  if (t.start != nullptr) {
    DEPTHSCOPE_UNROLL for (int r = 0; r < kRows; ++r) {
      DEPTHSCOPE_UNROLL for (int v = 0; v < kVectors; ++v) {
        const T* from = t.start + r * t.start_stride + v * kLanes<T>;
        sum[r][v] = v == kVectors - 1 && ragged ? last.load(from) : whole.load(from);
      }
    }
  }
  const T *a = t.a, *b = t.b;
  const int64_t a_row = t.a_row, a_depth = t.a_depth, b_stride = t.b_stride;
  for (int64_t k = t.depth; k > 0; --k, a += a_depth, b += b_stride) {
    Vec<T> row[kVectors];
    DEPTHSCOPE_UNROLL for (int v = 0; v < kVectors; ++v) row[v] = whole.load(b + v * kLanes<T>);
    DEPTHSCOPE_UNROLL for (int r = 0; r < kRows; ++r) {
      const auto factor = all(a[r * a_row]);
      DEPTHSCOPE_UNROLL for (int v = 0; v < kVectors; ++v) {
        if constexpr (kPairs) {
          sum[r][v] = add_pair_products(factor, row[v], sum[r][v]);
        } else {
          sum[r][v] = hn::MulAdd(factor, row[v], sum[r][v]);
        }
      }
    }
  }
  T* const c = t.c;
  const int64_t c_stride = t.c_stride;
  DEPTHSCOPE_UNROLL for (int r = 0; r < kRows; ++r) {
    DEPTHSCOPE_UNROLL for (int v = 0; v < kVectors; ++v) {
      T* to = c + r * c_stride + v * kLanes<T>;
      v == kVectors - 1 && ragged ? last.store(sum[r][v], to) : whole.store(sum[r][v], to);
    }
  }
}

// A tile [rows, cols] that ends within a vector, where there are no masks. The buffer stays out of
// tile(), whose sums the compiler would otherwise keep on the stack, at about half the speed.
template <class T>
HWY_NOINLINE void buffered_tile(void (*whole_tile)(const Tile<T>&), const Tile<T>& t, int64_t rows,
                                int64_t cols) {
  constexpr int64_t kPanel = kTileVectors * kLanes<T>;
  std::array<T, kTileRows * kPanel> buffer{};
  for (int64_t r = 0; t.start != nullptr && r < rows; ++r) {
    std::copy_n(t.start + r * t.start_stride, cols, &buffer[r * kPanel]);
  }
  Tile<T> padded = t;
  padded.start = padded.c = buffer.data();
  padded.start_stride = padded.c_stride = kPanel;
  whole_tile(padded);
  for (int64_t r = 0; r < rows; ++r) std::copy_n(&buffer[r * kPanel], cols, t.c + r * t.c_stride);
}

// Entry (rows − 1)·kTileVectors + vectors − 1.
template <class T, bool kPairs, int... kIndex>
constexpr auto tile_table(std::integer_sequence<int, kIndex...> /*indices*/) {
  return std::array{&tile<T, kPairs, kIndex / kTileVectors + 1, kIndex % kTileVectors + 1>...};
}

// to [cols, kLanes] = the transpose of from [rows, cols], with zeros for rows beyond.
template <class T, class Piece>
HWY_INLINE void transpose_square(const T* from, int64_t from_stride, int64_t rows, Piece piece,
                                 int64_t cols, T* to, int64_t to_stride) {
  constexpr int kSide = kLanes<T>;
  Vec<T> v[kSide];
  DEPTHSCOPE_UNROLL for (int r = 0; r < kSide; ++r) {
    v[r] = r < rows ? piece.load(from + r * from_stride) : all(T(0));
  }
#if HWY_TARGET != HWY_SCALAR
  // Splitting the square into its even and odd elements rotates their index by one bit.
  constexpr int kRounds = int(hwy::CeilLog2(kSide));
  DEPTHSCOPE_UNROLL for (int round = 0; round < kRounds; ++round) {
    Vec<T> next[kSide];
    DEPTHSCOPE_UNROLL for (int r = 0; r < kSide / 2; ++r) {
      next[r] = hn::ConcatEven(Tag<T>(), v[2 * r + 1], v[2 * r]);
      next[r + kSide / 2] = hn::ConcatOdd(Tag<T>(), v[2 * r + 1], v[2 * r]);
    }
    DEPTHSCOPE_UNROLL for (int r = 0; r < kSide; ++r) v[r] = next[r];
  }
#endif
  DEPTHSCOPE_UNROLL for (int r = 0; r < kSide; ++r) {
    if (r < cols) hn::StoreU(v[r], Tag<T>(), to + r * to_stride);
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
    for (int64_t k = 0; k < depth; ++k) {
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

template <class T>
HWY_INLINE Operand<T> at(Operand<T> x, int64_t row, int64_t col) {
  x.data += x.transposed ? col * x.stride + row : row * x.stride + col;
  return x;
}

// Asks for the part of a or of c that the tile below will need.
template <class T>
HWY_INLINE void prefetch_rows(const T* first, int64_t stride, int64_t cols) {
  for (int r = 0; r < kTileRows; ++r) {
    for (int64_t col = 0; col < cols; col += 64 / sizeof(T))
      __builtin_prefetch(first + r * stride + col, 0, 2);
  }
}

// The workspace holds a strip of a, then the panels of b, and then a rounded bias.
constexpr int64_t kPanelsStart = kBlockDepth * 64;

// A product whose b fits one block, and with `pack_b` lies in the workspace's panels.
template <class T, bool kPairs>
void multiply_block(const Product<T>& p, bool pack_b, T* workspace) {
  static constexpr auto kTiles =
      tile_table<T, kPairs>(std::make_integer_sequence<int, kTileRows * kTileVectors>());
  constexpr int64_t kPanel = kTileVectors * kLanes<T>, kNear = kNearBytes / sizeof(T);
  const bool pack_a = p.a.transposed && p.a.stride > kNear;
  const bool is_far = p.c_stride > 2 * kNear;
  T *const strip = workspace, *const panels = workspace + kPanelsStart;

  Tile<T> t{};
  t.depth = p.k;
  t.a_row = p.a.transposed ? 1 : p.a.stride;
  t.a_depth = pack_a ? kStripRows : p.a.transposed ? p.a.stride : 1;
  t.b_stride = pack_b ? kPanel : p.b.stride;
  t.start_stride = p.accumulate ? p.c_stride : 0;
  t.c_stride = p.c_stride;
  for (int64_t row = 0; row < p.m;) {
    // 4 + 3 or 4 + 4 last rows keep the multipliers busier than 6 + 1 or 6 + 2.
    const int64_t left = p.m - row, in_strip = row % kStripRows;
    int64_t rows = left == 7 || left == 8 ? 4 : std::min<int64_t>(left, kTileRows);
    t.a = at(p.a, row, 0).data;
    if (pack_a) {
      if (in_strip == 0)
        pack<T>({t.a, p.a.stride}, p.k, std::min(left, kStripRows), kStripRows, strip);
      rows = std::min(rows, kStripRows - in_strip);
      t.a = strip + in_strip;
    }
    for (int64_t col = 0; col < p.n; col += kPanel) {
      const int64_t cols = std::min(kPanel, p.n - col), vectors = (cols - 1) / kLanes<T> + 1;
      t.b = pack_b ? panels + col * p.k : p.b.data + col;
      t.c = p.c + row * p.c_stride + col;
      t.start = p.accumulate ? t.c : p.bias != nullptr ? p.bias + col : nullptr;
      t.last_lanes = cols - (vectors - 1) * kLanes<T>;
      if (p.lookahead != nullptr) p.lookahead->fetch(p.k / kDepthPerLine);
      if (is_far && row + rows + kTileRows <= p.m) {
        prefetch_rows(t.c + rows * p.c_stride, p.c_stride, cols);
        if (!p.a.transposed) {
          prefetch_rows(t.a + rows * p.a.stride + col * p.k / p.n, p.a.stride, cols * p.k / p.n);
        }
      }
      const auto kernel = kTiles[(rows - 1) * kTileVectors + vectors - 1];
      kMasksAreSafe || t.last_lanes == kLanes<T> ? kernel(t) : buffered_tile(kernel, t, rows, cols);
    }
    row += rows;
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
  static_assert(kBiasStart + kBlockCols <= kWorkspace);
  if (p.m == 0) return;
  for (int64_t col = 0; col < p.n; col += kBlockCols) {
    const int64_t cols = std::min(kBlockCols, p.n - col);
    const T* bias = p.bias != nullptr ? p.bias + col : nullptr;
    if (bias != nullptr && p.rounds_b && is_16_bit(p.format)) {
      T* const rounded = workspace + kBiasStart;
      std::copy_n(bias, cols, rounded);
      round_in_place(p.format, cols, rounded);
      bias = rounded;
    }
    for (int64_t k = 0; k < p.k; k += depth) {
      multiply({p.m, cols, std::min(depth, p.k - k), at(p.a, 0, k), at(p.b, k, col), p.c + col,
                p.c_stride, bias, p.accumulate || k > 0, p.lookahead, p.format, p.rounds_b},
               workspace);
    }
  }
}

template <class T>
void product(const Product<T>& p, T* workspace) {
  product_by_blocks(p, kBlockDepth, block_product<T>, workspace);
}
