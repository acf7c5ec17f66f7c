// Softmax attention for one head, and the softmax of the loss.

// Keys that any of the queries [first, first + kLanes) may see.
template <class T>
HWY_INLINE int64_t keys_seen(const Head<T>& head, int64_t first) {
  return head.causal ? std::min(head.keys, first + kLanes<T>) : head.keys;
}

// Keys that the band of this query covers.
template <class T>
HWY_INLINE int64_t keys_in_band(const Head<T>& head, int64_t query) {
  return head.causal ? std::min(head.keys, (query / kBand + 1) * kBand) : head.keys;
}

// Rounds the bands of a matrix [keys, queries], before products read it.
template <class T>
void round_bands(const Head<T>& h, T* weights) {
  if (!is_16_bit(h.format)) return;
  const int64_t stride = padded_row(h.queries);
  for (int64_t key = 0; key < h.keys; ++key) {
    const int64_t first = first_in_band(h, key);
    round_in_place(h.format, stride - first, weights + key * stride + first);
  }
}

template <class T>
HWY_INLINE double logit_scale(const Head<T>& head) {
  return head.scale > 0 ? head.scale : 1 / std::sqrt(double(head.size));
}

// What makes a logit of q·k, or under a soft cap of its tanh.
template <class T>
HWY_INLINE double stored_logit_scale(const Head<T>& head) {
  return head.softcap > 0 ? head.softcap : logit_scale(head);
}

// In 16 bits the scale comes after the gradient's products, as it does in FlashAttention, so that
// less underflows.
template <class T>
HWY_INLINE double early_scale(const Head<T>& head) {
  return is_16_bit(head.format) ? 1 : logit_scale(head);
}
template <class T>
void apply_late_scale(const Head<T>& h, const HeadGradient<T>& g) {
  for (int64_t row = 0; is_16_bit(h.format) && row < h.queries; ++row) {
    for (T* const gradient : {g.d_q + row * h.stride, g.d_k + row * h.stride}) {
      combine<T>(h.size, T(logit_scale(h)), gradient, 0, nullptr, gradient);
    }
  }
}

inline void begin_summary(HeadSummary* summary) {
  if (summary == nullptr) return;
  *summary = {summary->queries, 0, -std::numeric_limits<double>::infinity(), 0};
}

// Takes in at most 16 queries from `first` on. A query's entropy is log Σe − Σ e·s / Σe, for logits
// s less the largest, and e = exp(s). The second term is its mean.
template <class T>
HWY_INLINE void add_queries(HeadSummary& summary, int64_t first, int64_t count, const T* sums,
                            const T* means, const T* largest, const T* first_weights) {
  HeadSummary total = summary;
  double product = 1;
  for (int64_t i = 0; i < std::min(count, total.queries - first); ++i) {
    product *= sums[i];
    total.entropy_sum -= means[i];
    total.max_logit = std::max<double>(total.max_logit, largest[i]);
    if (first + i > 0) total.first_key_sum += first_weights[i];
  }
  total.entropy_sum += std::log(product);
  if (std::isnan(product)) total.max_logit = product;
  summary = total;
}

// Notes the sink's probability, and gives the share that is left for the keys, whose
// Σ exp(logit − largest) is `sum`.
template <class T>
T share_beside_sink(const Head<T>& h, int64_t query, double largest, double sum) {
  const double odds = std::exp(h.sink - largest) / sum;
  h.sink_weights[query] = T(1 / (1 + 1 / odds));
  return T(1 / (1 + odds));
}

// A sink has no value, so its logit's gradient is −p·mean, with each query's mean = Σ p·dp.
template <class T>
void add_sink_gradient(const Head<T>& h, const HeadGradient<T>& g, int64_t first, int64_t count,
                       const T* means) {
  for (int64_t i = 0; i < std::min(count, h.queries - first); ++i)
    *g.d_sink -= h.sink_weights[first + i] * means[i];
}

// Turns q·k, or under a soft cap its tanh, into probabilities for one vector of queries.
template <class T>
HWY_INLINE void softmax_columns(const Head<T>& head, int64_t first, HeadSummary* summary) {
  const Whole<Tag<T>> whole;
  const int64_t stride = padded_row(head.queries), seen = keys_seen(head, first);
  const int64_t open = head.causal ? std::min(first + 1, seen) : seen;  // seen by every lane
  const int64_t band_end = keys_in_band(head, first);
  T* const column = head.probabilities + first;
  const auto scale = all(T(stored_logit_scale(head)));
  const auto hidden = all(-std::numeric_limits<T>::infinity());
  for (int64_t key = 0; head.window > 0 && key < seen; ++key) {
    const int64_t lanes = std::clamp<int64_t>(key + head.window - first, 0, kLanes<T>);
    T* const logit = column + key * stride;
    whole.store(hn::IfThenElse(hn::FirstN(Tag<T>(), lanes), whole.load(logit), hidden), logit);
  }
  auto top = hidden;
  for (int64_t key = 0; key < open; ++key) top = hn::Max(top, whole.load(column + key * stride));
  for (int64_t key = open; key < seen; ++key) {
    const auto logit = hn::IfThenElse(hn::FirstN(Tag<T>(), key - first), hidden,
                                      whole.load(column + key * stride));
    whole.store(logit, column + key * stride);
    top = hn::Max(top, logit);
  }
  auto sum = all(T(0)), weighted = sum;
  for (int64_t key = 0; key < seen; ++key) {
    const auto shifted = hn::Mul(hn::Sub(whole.load(column + key * stride), top), scale);
    const auto weight = exp_nonpositive(shifted);
    whole.store(weight, column + key * stride);
    sum = hn::Add(sum, weight);
    if (summary != nullptr) {
      weighted = hn::MulAdd(weight, hn::IfThenZeroElse(hn::Eq(shifted, hidden), shifted), weighted);
    }
  }
  const auto inverse = hn::Div(all(T(1)), sum);
  for (int64_t key = 0; key < seen; ++key) {
    whole.store(hn::Mul(whole.load(column + key * stride), inverse), column + key * stride);
  }
  for (int64_t key = seen; key < band_end; ++key) whole.store(all(T(0)), column + key * stride);
  if (summary == nullptr && head.sink_weights == nullptr) return;

  std::array<T, kLanes<T>> sums, means, tops;
  whole.store(sum, sums.data());
  whole.store(hn::Mul(weighted, inverse), means.data());
  whole.store(hn::Mul(top, scale), tops.data());
  if (summary != nullptr)
    add_queries(*summary, first, kLanes<T>, sums.data(), means.data(), tops.data(), column);
  if (head.sink_weights == nullptr) return;
  for (int64_t i = 0; i < kLanes<T>; ++i)
    sums[i] = share_beside_sink(head, first + i, tops[i], sums[i]);
  for (T* weights = column; weights < column + seen * stride; weights += stride)
    whole.store(hn::Mul(whole.load(weights), whole.load(sums.data())), weights);
}

template <class T>
void attend(const Head<T>& h, T* out, HeadSummary* summary, T* workspace) {
  const int64_t stride = padded_row(h.queries);
  pair_up(h, h.k, h.q, h.probabilities, workspace);
  if (h.softcap > 0) {
    T* const logits = h.probabilities;
    combine<T>(h.keys * stride, T(logit_scale(h) / h.softcap), logits, 0, nullptr, logits);
    activate<T>(ActivationFunction::tanh, h.keys * stride, logits, logits, h.cap_derivatives);
  }
  begin_summary(summary);
  for (int64_t first = 0; first < h.queries; first += kLanes<T>) softmax_columns(h, first, summary);
  round_bands(h, h.probabilities);
  sum_over_keys(h, h.probabilities, h.v, out, workspace);
}

template <class T>
void attend_gradient(const Head<T>& h, const HeadGradient<T>& g, T* workspace) {
  const Whole<Tag<T>> whole;
  const int64_t stride = padded_row(h.queries);
  const T* const p = h.probabilities;
  T* const d = g.d_logits;
  sum_over_queries(h, p, g.d_out, g.d_v, workspace);
  pair_up(h, h.v, g.d_out, d, workspace);
  // d logit = scale·p·(dp − Σ p·dp)
  const auto scale = all(T(early_scale(h)));
  for (int64_t first = 0; first < h.queries; first += kLanes<T>) {
    const int64_t seen = keys_seen(h, first);
    auto mean = all(T(0));
    for (int64_t key = 0, i = first; key < seen; ++key, i += stride) {
      mean = hn::MulAdd(whole.load(p + i), whole.load(d + i), mean);
    }
    if (h.sink_weights != nullptr) {
      std::array<T, kLanes<T>> means;
      whole.store(mean, means.data());
      add_sink_gradient(h, g, first, kLanes<T>, means.data());
    }
    for (int64_t key = 0, i = first, end = keys_in_band(h, first); key < end; ++key, i += stride) {
      whole.store(hn::Mul(hn::Mul(whole.load(p + i), scale), hn::Sub(whole.load(d + i), mean)),
                  d + i);
    }
  }
  if (h.softcap > 0) multiply<T>(h.keys * stride, d, h.cap_derivatives, d);
  round_bands(h, d);
  sum_over_keys(h, d, h.k, g.d_q, workspace);
  sum_over_queries(h, d, h.q, g.d_k, workspace);
  apply_late_scale(h, g);
}

template <class T>
double softmax_loss(int64_t n, const T* logits, int64_t target, T* probabilities) {
  auto tops = all(logits[0]);
  int64_t whole = 0;
  for (; whole + kLanes<T> <= n; whole += kLanes<T>) {
    tops = hn::Max(tops, hn::LoadU(Tag<T>(), logits + whole));
  }
  T top = hn::GetLane(hn::MaxOfLanes(Tag<T>(), tops));
  for (; whole < n; ++whole) top = std::max(top, logits[whole]);
  auto sums = all(0.0);
  for_pieces<Tag<T>>(n, [&](int64_t i, auto piece) DEPTHSCOPE_INLINE {
    const auto shifted = piece.keep(hn::Sub(piece.load(logits + i), all(top)));
    piece.store(exp_nonpositive(shifted), probabilities + i);
  });
  for_pieces<Narrow<T>>(n, [&](int64_t i, auto piece) DEPTHSCOPE_INLINE {
    sums = hn::Add(sums, widened(piece.load(probabilities + i)));
  });
  const double sum = total(sums);
  combine<T>(n, T(1 / sum), probabilities, 0, nullptr, probabilities);
  return std::log(sum) + (double(top) - logits[target]);
}
