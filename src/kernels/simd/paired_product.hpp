// bfloat16 products with AVX512-BF16. Two neighbours along the depth share a word, the earlier one
// in its upper half. The float kernel's tiles then run over half as many words, and each sum is the
// same chain of multiply-adds as there.

template <bool kRounds>
HWY_INLINE Vec<float> paired(Vec<float> earlier, Vec<float> later) {
  if constexpr (kRounds) {
    earlier = Bfloat16::nearest(earlier);
    later = Bfloat16::nearest(later);
  }
  return floats_of(hn::Or(bits_of(earlier), hn::ShiftRight<16>(bits_of(later))));
}

// to [⌈depth/2⌉, cols] from rows [depth, cols]. Whole vectors are written, and zeros fill them up.
template <bool kRounds>
void pair_rows(const float* from, int64_t stride, int64_t depth, int64_t cols, float* to,
               int64_t to_stride) {
  for (int64_t k = 0; k < depth; k += 2, from += 2 * stride, to += to_stride) {
    for_pieces<Tag<float>>(cols, [&](int64_t i, auto piece) DEPTHSCOPE_INLINE {
      const auto later = k + 1 < depth ? piece.load(from + stride + i) : all(0.0F);
      hn::StoreU(paired<kRounds>(piece.load(from + i), later), Tag<float>(), to + i);
    });
  }
}

// The same along the rows: to [rows, ⌈depth/2⌉] from [rows, depth].
template <bool kRounds>
void pair_columns(const float* from, int64_t stride, int64_t rows, int64_t depth, float* to,
                  int64_t to_stride) {
  constexpr int64_t kStep = kLanes<float>;
  const auto pair = [](Vec<float> first, Vec<float> second) DEPTHSCOPE_INLINE {
#if HWY_TARGET == HWY_SCALAR
    return paired<kRounds>(first, second);
#else
    return paired<kRounds>(hn::ConcatEven(Tag<float>(), second, first),
                           hn::ConcatOdd(Tag<float>(), second, first));
#endif
  };
  const Whole<Tag<float>> whole;
  for (int64_t row = 0; row < rows; ++row, from += stride, to += to_stride) {
    int64_t k = 0;
    for (; k + 2 * kStep <= depth; k += 2 * kStep) {
      whole.store(pair(whole.load(from + k), whole.load(from + k + kStep)), to + k / 2);
    }
    if (k == depth) continue;
    std::array<float, 2 * kStep> rest{};
    std::copy(from + k, from + depth, rest.begin());
    whole.store(pair(whole.load(rest.data()), whole.load(rest.data() + kStep)), to + k / 2);
  }
}

template <bool kRounds>
void paired_block_product(const Product<float>& p, float* workspace) {
  constexpr int64_t kPanel = kTileVectors * kLanes<float>;
  static_assert(std::max(kPanel, kStripRows) * kBlockDepth <= kPanelsStart);
  const int64_t depth = (p.k + 1) / 2, strip_stride = padded_row(depth);  // in words
  float* const strip = workspace;
  for (int64_t col = 0; col < p.n; col += kPanel) {
    const int64_t cols = std::min(kPanel, p.n - col);
    const float* const from = at(p.b, 0, col).data;
    float* const panel = workspace + kPanelsStart + col * depth;
    if (p.b.transposed) {
      pair_columns<kRounds>(from, p.b.stride, cols, p.k, strip, strip_stride);
      pack<float>({strip, strip_stride, true}, depth, cols, kPanel, panel);
    } else {
      pair_rows<kRounds>(from, p.b.stride, p.k, cols, panel, kPanel);
    }
  }
  Product<float> part = p;
  part.k = depth;
  part.a = {strip, p.a.transposed ? kStripRows : strip_stride, p.a.transposed};
  for (int64_t row = 0; row < p.m; row += kStripRows) {
    part.m = std::min(kStripRows, p.m - row);
    part.c = p.c + row * p.c_stride;
    const float* const from = at(p.a, row, 0).data;
    p.a.transposed ? pair_rows<false>(from, p.a.stride, p.k, part.m, strip, kStripRows)
                   : pair_columns<false>(from, p.a.stride, part.m, p.k, strip, strip_stride);
    multiply_block<float, true>(part, true, workspace);
  }
}

inline void paired_product(const Product<float>& p, float* workspace) {
  if (p.format != NumberFormat::bfloat16) return product(p, workspace);
  product_by_blocks(p, 2 * kBlockDepth,
                    p.rounds_b ? paired_block_product<true> : paired_block_product<false>,
                    workspace);
}
