// The innermost loops of a matrix product: tiles of sums that stay in registers.

// 6 × 4 sums, 4 vectors of b and a broadcast of a need 29 of 32 registers; 6 × 2 needs 15 of 16.
constexpr int kTileVectors = HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_NEON ? 4 : 2;
constexpr int tile_rows(int64_t vectors) { return vectors < kTileVectors ? 8 : 6; }
constexpr int kMostTileRows = tile_rows(1);
// Rows of a transposed a that are packed together: whole tiles of either height.
constexpr int64_t kStripRows = 48;
// Each turn of a tile's loop fetches this much of the lookahead. Fetching a tile's share at once
// would stall the multipliers until the memory has answered.
constexpr int64_t kBytesPerTurn = 64;

// `count` tiles, each below the one before.
template <class T>
struct Tiles {
  int64_t count, depth;
  const T* a;
  int64_t a_row, a_depth;  // strides
  const T* b;              // whole vectors can be read
  int64_t b_stride;
  const T* start;  // what the sums start from, or null
  int64_t start_stride;
  T* c;
  int64_t c_stride;
  int64_t last_lanes;  // in each row's last vector; fewer than all only if kMasksAreSafe
  Lookahead* lookahead;
  bool fetches_c;  // each tile asks for the part of c that the next one writes
};

// Computes one tile, and moves t.a, t.start and t.c on to the next. With kPairs, each element of a
// and of b is a word that holds two bfloat16 numbers.
// It uses few integer registers on purpose. GCC would spill them to vector registers, and the next
// tile would then wait for all multiplications of this one before it had its addresses.
template <class T, bool kPairs, int kRows, int kVectors>
HWY_INLINE void tile(Tiles<T>& t) {
  const Whole<Tag<T>> whole;
  const bool ragged = kMasksAreSafe && t.last_lanes < kLanes<T>;
  Vec<T> sum[kRows][kVectors];
  DEPTHSCOPE_UNROLL for (int r = 0; r < kRows; ++r) {
    DEPTHSCOPE_UNROLL for (int v = 0; v < kVectors; ++v) sum[r][v] = all(T(0));
  }
  if (const T* start = t.start; start != nullptr) {
    const Part<Tag<T>> last{t.last_lanes};
    DEPTHSCOPE_UNROLL for (int r = 0; r < kRows; ++r) {
      DEPTHSCOPE_UNROLL for (int v = 0; v < kVectors; ++v) {
        const T* from = start + v * kLanes<T>;
        sum[r][v] = v == kVectors - 1 && ragged ? last.load(from) : whole.load(from);
      }
      start = hidden_from_compiler(start + t.start_stride);
    }
    t.start = start;
  }
  constexpr int kUpperRows = (kRows + 1) / 2;
  const int64_t a_row = t.a_row, a_depth = t.a_depth, b_stride = t.b_stride;
  const T *b = t.b, *upper = t.a, *lower = upper + kUpperRows * a_row;
  t.a += kRows * a_row;
  int64_t left = t.depth;
  const auto turn = [&]() DEPTHSCOPE_INLINE {
    Vec<T> row[kVectors];
    DEPTHSCOPE_UNROLL for (int v = 0; v < kVectors; ++v) row[v] = whole.load(b + v * kLanes<T>);
    DEPTHSCOPE_UNROLL for (int r = 0; r < kRows; ++r) {
      const T* const half = r < kUpperRows ? upper : lower;
      const auto factor = all(half[r % kUpperRows * a_row]);
      DEPTHSCOPE_UNROLL for (int v = 0; v < kVectors; ++v) {
        if constexpr (kPairs) {
          sum[r][v] = add_pair_products(factor, row[v], sum[r][v]);
        } else {
          sum[r][v] = hn::MulAdd(factor, row[v], sum[r][v]);
        }
      }
    }
    upper = hidden_from_compiler(upper + a_depth);
    lower = hidden_from_compiler(lower + a_depth);
    b = hidden_from_compiler(b + b_stride);
  };
  while (t.lookahead != nullptr && left > 0) {
    auto [ahead, bytes] = t.lookahead->take(left * kBytesPerTurn);
    if (bytes == 0) break;
    for (; bytes > 0; bytes -= kBytesPerTurn, ahead += kBytesPerTurn, --left) {
      prefetch(ahead);
      turn();
    }
  }
  for (; left > 0; --left) turn();
  const Part<Tag<T>> last{t.last_lanes};
  const int64_t c_stride = t.c_stride;
  T* c = t.c;
  DEPTHSCOPE_UNROLL for (int r = 0; r < kRows; ++r) {
    DEPTHSCOPE_UNROLL for (int v = 0; v < kVectors; ++v) {
      T* to = c + v * kLanes<T>;
      v == kVectors - 1 && ragged ? last.store(sum[r][v], to) : whole.store(sum[r][v], to);
    }
    c = hidden_from_compiler(c + c_stride);
  }
  t.c = c;
}

template <class T, bool kPairs, int kRows, int kVectors>
HWY_NOINLINE void tiles(Tiles<T>& t) {
  for (const T* const first = t.c; t.count > 0; --t.count) {
    if (t.fetches_c) {
      const T* const from = t.count == 1 ? first : t.c;
      const int64_t next = t.count == 1 ? kVectors * kLanes<T> : kRows * t.c_stride;
      for (int r = 0; r < kRows; ++r) fetch(from, next + r * t.c_stride, kVectors * kLanes<T>);
    }
    tile<T, kPairs, kRows, kVectors>(t);
  }
}

// Tiles [rows, cols] that end within a vector, where there are no masks. The buffer stays out of
// tiles(), whose sums the compiler would otherwise keep on the stack, at about half the speed.
template <class T>
HWY_NOINLINE void buffered_tiles(void (*whole_tiles)(Tiles<T>&), Tiles<T>& t, int64_t rows,
                                 int64_t cols) {
  constexpr int64_t kPanel = kTileVectors * kLanes<T>;
  std::array<T, kStripRows * kPanel> buffer;
  std::fill_n(buffer.begin(), rows * kPanel, T(0));
  for (int64_t r = 0; t.start != nullptr && r < rows; ++r) {
    std::copy_n(t.start + r * t.start_stride, cols, &buffer[r * kPanel]);
  }
  Tiles<T> padded = t;
  padded.start = padded.c = buffer.data();
  padded.start_stride = padded.c_stride = kPanel;
  whole_tiles(padded);
  for (int64_t r = 0; r < rows; ++r) std::copy_n(&buffer[r * kPanel], cols, t.c + r * t.c_stride);
  t.a = padded.a;
  t.c += rows * t.c_stride;
  if (t.start != nullptr) t.start += rows * t.start_stride;
}

// Entry (rows − 1)·kTileVectors + vectors − 1. Those with too many rows are never used.
template <class T, bool kPairs, int... kIndex>
constexpr auto tile_table(std::integer_sequence<int, kIndex...> /*indices*/) {
  return std::array{
      &tiles<T, kPairs, std::min(kIndex / kTileVectors + 1, tile_rows(kIndex % kTileVectors + 1)),
             kIndex % kTileVectors + 1>...};
}

// The tiles of c [rows, cols], for one panel of b and at most kStripRows rows of a.
template <class T, bool kPairs>
HWY_INLINE void multiply_strip(Tiles<T>& t, int64_t rows, int64_t cols) {
  static constexpr auto kTiles =
      tile_table<T, kPairs>(std::make_integer_sequence<int, kMostTileRows * kTileVectors>());
  const int64_t vectors = (cols - 1) / kLanes<T> + 1;
  t.last_lanes = cols - (vectors - 1) * kLanes<T>;
  const auto run = [&](int64_t count, int64_t height) DEPTHSCOPE_INLINE {
    const int64_t done = count * height;
    if (done == 0) return;
    t.count = count;
    const auto kernel = kTiles[(height - 1) * kTileVectors + vectors - 1];
    kMasksAreSafe || t.last_lanes == kLanes<T> ? kernel(t) : buffered_tiles(kernel, t, done, cols);
    rows -= done;
  };
  if (vectors < kTileVectors) {
    run(rows / kMostTileRows, kMostTileRows);
  } else {
    constexpr int64_t kHeight = tile_rows(kTileVectors);
    // 4 + 3 or 4 + 4 last rows keep the multipliers busier than 6 + 1 or 6 + 2.
    const bool evens_out = rows > kHeight && (rows % kHeight == 1 || rows % kHeight == 2);
    run(rows / kHeight - (evens_out ? 1 : 0), kHeight);
    run(evens_out ? 1 : 0, 4);
  }
  run(1, rows);
}
