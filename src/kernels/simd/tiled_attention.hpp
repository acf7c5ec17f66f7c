// Attention in memory that is linear in the sequence, by the method of FlashAttention (Dao et al.,
// 2022). A band of queries meets one tile of keys at a time. As in attention.hpp, logits are stored
// by key, so each query is one lane and its sums never cross a vector.

// The products of one head, in its format.
template <class T>
struct HeadProducts {
  void (*kernel)(const Product<T>&, T* workspace);
  NumberFormat format;
  T* workspace;

  void operator()(Product<T> p) const {
    p.format = format;
    kernel(p, workspace);
  }
  void add(Product<T> p) const {
    p.accumulate = true;
    (*this)(p);
  }
};

// What is held of one band and one head, within HeadTiles::scratch.
template <class T>
struct Band {
  Band(const Head<T>& head, T* scratch)
      : logits(scratch),
        d_logits(logits + kTileKeys * kBandQueries),
        cap_derivatives(d_logits + kTileKeys * kBandQueries),
        q_columns(cap_derivatives + kTileKeys * kBandQueries),
        d_out_columns(q_columns + head.size * kBandQueries),
        sum_columns(d_out_columns + head.size * kBandQueries),
        q(sum_columns + head.size * kBandQueries),
        d_out(q + head.size * kBandQueries),
        k(d_out + head.size * kBandQueries),
        v(k + padded_row(head.size * head.queries)),
        d_k(v + padded_row(head.size * head.queries)),
        d_v(d_k + padded_row(head.size * head.queries)) {}

  T *logits, *d_logits, *cap_derivatives;      // [keys of a tile, queries of the band]
  T *q_columns, *d_out_columns, *sum_columns;  // [size, queries of the band]
  T *q, *d_out;                                // [queries of the band, size]
  T *k, *v, *d_k, *d_v;                        // [keys, size]
  int64_t first = 0, count = 0;                // of its queries

  int64_t lanes() const { return padded_row(count); }
};

template <class T>
void copy_rows(int64_t rows, int64_t cols, const T* from, int64_t from_stride, T* to,
               int64_t to_stride) {
  constexpr int64_t kAhead = 16;  // rows
  for (int64_t row = 0; row < rows; ++row, from += from_stride, to += to_stride) {
    fetch(from, kAhead * from_stride, cols);
    fetch(to, kAhead * to_stride, cols);
    for_pieces<Tag<T>>(cols, [&](int64_t i, auto piece)
                                 DEPTHSCOPE_INLINE { piece.store(piece.load(from + i), to + i); });
  }
}

// columns = the transpose of the band's rows of x, with zeros in the lanes beyond.
template <class T>
void load_columns(const Head<T>& h, const Band<T>& band, const T* x, T* columns) {
  if (band.count < kBandQueries) std::fill_n(columns, h.size * kBandQueries, T(0));
  pack<T>({x + band.first * h.stride, h.stride, true}, h.size, band.count, kBandQueries, columns);
}

// The band's rows of x = the transpose of its sums.
template <class T>
void store_sums(const Head<T>& h, const Band<T>& band, T* x) {
  transpose<T>(h.size, kBandQueries, band.sum_columns, band.q, h.size);
  copy_rows(band.count, h.size, band.q, h.size, x + band.first * h.stride, h.stride);
}

// visit(first key, count) for each tile with a key that a query of the band sees, once its logits
// are made. They are q·k, or under a soft cap its tanh, and −∞ where the key is hidden.
template <class T, class Visit>
HWY_INLINE void for_tiles(const Head<T>& h, const Band<T>& band, const HeadProducts<T>& multiply,
                          const Visit& visit) {
  const int64_t end = h.causal ? std::min(h.keys, band.first + band.count) : h.keys;
  const int64_t begin = h.window > 0 ? std::max<int64_t>(band.first + 1 - h.window, 0) : 0;
  for (int64_t first = begin; first < end; first += kTileKeys) {
    const int64_t count = std::min(kTileKeys, end - first);
    multiply({count,
              band.lanes(),
              h.size,
              {band.k + first * h.size, h.size},
              {band.q_columns, kBandQueries},
              band.logits,
              kBandQueries});
    if (h.softcap > 0) {
      const int64_t size = count * kBandQueries;
      combine<T>(size, T(logit_scale(h) / h.softcap), band.logits, 0, nullptr, band.logits);
      activate<T>(ActivationFunction::tanh, size, band.logits, band.logits, band.cap_derivatives);
    }
    // A causal key is seen from its own query on, and by at most `window` queries.
    const bool hides = h.causal && (first + count > band.first + 1 || h.window > 0);
    for (int64_t key = 0; hides && key < count; ++key) {
      constexpr T kHidden = -std::numeric_limits<T>::infinity();
      T* const row = band.logits + key * kBandQueries;
      const int64_t own = first + key - band.first;
      if (own > 0) std::fill_n(row, own, kHidden);
      if (h.window > 0 && own + h.window < band.lanes()) {
        std::fill(row + own + h.window, row + band.lanes(), kHidden);
      }
    }
    visit(first, count);
  }
}

// Of the keys so far, for each query of a band: the largest logit, Σe and Σe·s, where s is a scaled
// logit less the largest, and e = exp(s).
template <class T>
struct RunningSoftmax {
  std::array<T, kBandQueries> top, sum{}, weighted{}, first_logit;

  // The largest is finite from the start, so that a query may see no key of a tile.
  RunningSoftmax() {
    top.fill(std::numeric_limits<T>::lowest());
    first_logit.fill(-std::numeric_limits<T>::infinity());
  }
};

// The largest of `top` and of a vector from each of a tile's keys.
template <class T>
HWY_INLINE Vec<T> column_max(Vec<T> top, int64_t keys, const T* column) {
  auto other = hn::LoadU(Tag<T>(), column);  // two chains hide the latency
  for (int64_t key = keys % 2; key < keys; key += 2) {
    top = hn::Max(top, hn::LoadU(Tag<T>(), column + key * kBandQueries));
    other = hn::Max(other, hn::LoadU(Tag<T>(), column + (key + 1) * kBandQueries));
  }
  return hn::Max(top, other);
}

// Turns a tile's logits into e, and brings all earlier sums to the new largest logit.
template <bool kWeighs, class T>
void add_tile(const Head<T>& h, const Band<T>& band, int64_t keys, RunningSoftmax<T>& running) {
  const Whole<Tag<T>> whole;
  const auto scale = all(T(stored_logit_scale(h))), floor = all(T(-1000));  // exp(floor) is 0
  for (int64_t lane = 0; lane < band.lanes(); lane += kLanes<T>) {
    T* const column = band.logits + lane;
    const auto before = whole.load(&running.top[lane]);
    const auto top = column_max(before, keys, column);
    const auto drop = hn::Max(hn::Mul(hn::Sub(before, top), scale), floor);
    auto sum = all(T(0)), weighted = sum;
    for (int64_t key = 0; key < keys; ++key) {
      const auto shifted = hn::Mul(hn::Sub(whole.load(column + key * kBandQueries), top), scale);
      const auto weight = exp_nonpositive(shifted);
      whole.store(weight, column + key * kBandQueries);
      sum = hn::Add(sum, weight);
      if constexpr (kWeighs) weighted = hn::MulAdd(weight, hn::Max(shifted, floor), weighted);
    }
    const auto factor = exp_nonpositive(drop), earlier = whole.load(&running.sum[lane]);
    whole.store(top, &running.top[lane]);
    whole.store(hn::MulAdd(factor, earlier, sum), &running.sum[lane]);
    const auto moved = hn::MulAdd(earlier, drop, whole.load(&running.weighted[lane]));
    whole.store(hn::MulAdd(factor, moved, weighted), &running.weighted[lane]);
    if (hn::AllTrue(Tag<T>(), hn::Eq(before, top))) continue;
    for (T* sums = band.sum_columns + lane; sums < band.q; sums += kBandQueries) {
      whole.store(hn::Mul(whole.load(sums), factor), sums);
    }
  }
}

template <class T, auto kProduct>
void attend_in_tiles(const Head<T>& h, const HeadTiles<T>& tiles, T* out, HeadSummary* summary,
                     T* workspace) {
  const HeadProducts<T> products{kProduct, h.format, workspace};
  Band<T> band(h, tiles.scratch);
  copy_rows(h.keys, h.size, h.k, h.stride, band.k, h.size);
  copy_rows(h.keys, h.size, h.v, h.stride, band.v, h.size);
  begin_summary(summary);
  for (band.first = 0; band.first < h.queries; band.first += kBandQueries) {
    band.count = std::min(kBandQueries, h.queries - band.first);
    load_columns(h, band, h.q, band.q_columns);
    std::fill_n(band.sum_columns, h.size * kBandQueries, T(0));
    RunningSoftmax<T> running;
    for_tiles(h, band, products, [&](int64_t first, int64_t keys) DEPTHSCOPE_INLINE {
      if (first == 0) std::copy_n(band.logits, band.lanes(), running.first_logit.begin());
      summary != nullptr ? add_tile<true>(h, band, keys, running)
                         : add_tile<false>(h, band, keys, running);
      if (is_16_bit(h.format)) round_in_place(h.format, keys * kBandQueries, band.logits);
      products.add({h.size,
                    band.lanes(),
                    keys,
                    {band.v + first * h.size, h.size, true},
                    {band.logits, kBandQueries},
                    band.sum_columns,
                    kBandQueries});
    });
    T* const inverse = tiles.inverse_sums + band.first;
    for (int64_t i = 0; i < band.lanes(); ++i) inverse[i] = 1 / running.sum[i];
    std::copy_n(running.top.begin(), band.lanes(), tiles.largest + band.first);

    const double scale = stored_logit_scale(h);
    for (int64_t i = 0; summary != nullptr && i < band.count; ++i) {
      const T mean = running.weighted[i] * inverse[i], largest = T(scale) * running.top[i];
      const T first_weight =
          T(std::exp(scale * (running.first_logit[i] - running.top[i])) * inverse[i]);
      add_queries(*summary, band.first + i, 1, &running.sum[i], &mean, &largest, &first_weight);
    }
    for (int64_t i = 0; h.sink_weights != nullptr && i < band.count; ++i)
      inverse[i] *= share_beside_sink(h, band.first + i, scale * running.top[i], running.sum[i]);
    for (T* sums = band.sum_columns; sums < band.q; sums += kBandQueries) {
      multiply<T>(band.lanes(), sums, inverse, sums);
    }
    store_sums(h, band, out);
  }
}

// Turns a tile's logits into probabilities p, and their gradient dp into that of the logits:
// scale·p·(dp − mean), where mean = Σ p·dp over all keys.
template <class T>
void differentiate_tile(const Head<T>& h, const HeadTiles<T>& tiles, const Band<T>& band,
                        int64_t keys, const T* means) {
  const Whole<Tag<T>> whole;
  const auto scale = all(T(stored_logit_scale(h)));
  const auto d_scale = all(T(early_scale(h)));
  for (int64_t lane = 0; lane < band.lanes(); lane += kLanes<T>) {
    const auto top = whole.load(tiles.largest + band.first + lane), mean = whole.load(means + lane),
               inverse = whole.load(tiles.inverse_sums + band.first + lane);
    T *logit = band.logits + lane, *d = band.d_logits + lane;
    for (int64_t key = 0; key < keys; ++key, logit += kBandQueries, d += kBandQueries) {
      const auto p =
          hn::Mul(exp_nonpositive(hn::Mul(hn::Sub(whole.load(logit), top), scale)), inverse);
      whole.store(p, logit);
      whole.store(hn::Mul(hn::Mul(p, d_scale), hn::Sub(whole.load(d), mean)), d);
    }
  }
  const int64_t size = keys * kBandQueries;
  if (h.softcap > 0) multiply<T>(size, band.d_logits, band.cap_derivatives, band.d_logits);
  if (!is_16_bit(h.format)) return;
  round_in_place(h.format, size, band.logits);
  round_in_place(h.format, size, band.d_logits);
}

template <class T, auto kProduct>
void attend_in_tiles_gradient(const Head<T>& h, const HeadTiles<T>& tiles, const T* out,
                              const HeadGradient<T>& g, T* workspace) {
  const HeadProducts<T> products{kProduct, h.format, workspace};
  Band<T> band(h, tiles.scratch);
  copy_rows(h.keys, h.size, h.k, h.stride, band.k, h.size);
  copy_rows(h.keys, h.size, h.v, h.stride, band.v, h.size);
  std::fill_n(band.d_k, h.queries * h.size, T(0));
  std::fill_n(band.d_v, h.queries * h.size, T(0));
  for (band.first = 0; band.first < h.queries; band.first += kBandQueries) {
    band.count = std::min(kBandQueries, h.queries - band.first);
    copy_rows(band.count, h.size, h.q + band.first * h.stride, h.stride, band.q, h.size);
    copy_rows(band.count, h.size, g.d_out + band.first * h.stride, h.stride, band.d_out, h.size);
    load_columns(h, band, h.q, band.q_columns);
    load_columns(h, band, g.d_out, band.d_out_columns);
    // Σ p·dp = d_out·out, which is added up as dp is. A query with one key then has a gradient of
    // exactly 0.
    load_columns(h, band, out, band.sum_columns);
    std::array<T, kBandQueries> means;
    for (int64_t lane = 0; lane < band.lanes(); lane += kLanes<T>) {
      auto mean = all(T(0));
      for (int64_t i = lane; i < h.size * kBandQueries; i += kBandQueries) {
        mean = hn::MulAdd(hn::LoadU(Tag<T>(), band.sum_columns + i),
                          hn::LoadU(Tag<T>(), band.d_out_columns + i), mean);
      }
      hn::StoreU(mean, Tag<T>(), &means[lane]);
    }
    if (h.sink_weights != nullptr) add_sink_gradient(h, g, band.first, band.count, means.data());
    std::fill_n(band.sum_columns, h.size * kBandQueries, T(0));
    for_tiles(h, band, products, [&](int64_t first, int64_t keys) DEPTHSCOPE_INLINE {
      const int64_t at = first * h.size;
      const Operand<T> p{band.logits, kBandQueries}, d{band.d_logits, kBandQueries};
      products({keys,
                band.lanes(),
                h.size,
                {band.v + at, h.size},
                {band.d_out_columns, kBandQueries},
                band.d_logits,
                kBandQueries});
      differentiate_tile(h, tiles, band, keys, means.data());
      products.add({keys, h.size, band.count, p, {band.d_out, h.size}, band.d_v + at, h.size});
      products.add({keys, h.size, band.count, d, {band.q, h.size}, band.d_k + at, h.size});
      products.add({h.size,
                    band.lanes(),
                    keys,
                    {band.k + at, h.size, true},
                    d,
                    band.sum_columns,
                    kBandQueries});
    });
    store_sums(h, band, g.d_q);
  }
  copy_rows(h.queries, h.size, band.d_k, h.size, g.d_k, h.stride);
  copy_rows(h.queries, h.size, band.d_v, h.size, g.d_v, h.stride);
  apply_late_scale(h, g);
}
