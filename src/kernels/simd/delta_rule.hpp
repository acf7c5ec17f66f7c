// The gated delta rule for one head, a token at a time. The state S is [key_size, value_size].

// Takes in one token: `after` = a·before + k·(β·error)ᵀ, where error = v − a·beforeᵀk. The output
// is afterᵀq. The two states may be the same, and `out` may be null.
template <class T>
void delta_step(const DeltaHead<T>& h, int64_t token, const T* before, T* after, T* error, T* out) {
  const T *const q = h.q + token * h.key_stride, *const k = h.k + token * h.key_stride;
  const auto decay = all(std::exp(-h.rate[token * h.gate_stride])),
             beta = all(h.beta[token * h.gate_stride]);
  for_pieces<Tag<T>>(h.value_size, [&](int64_t j, auto piece) DEPTHSCOPE_INLINE {
    auto recalled = all(T(0)), read = recalled;
    for (int64_t i = 0; i < h.key_size; ++i)
      recalled = hn::MulAdd(all(k[i]), piece.load(before + i * h.value_size + j), recalled);
    const auto missing =
        hn::NegMulAdd(decay, recalled, piece.load(h.v + token * h.value_stride + j));
    const auto written = hn::Mul(beta, missing);
    for (int64_t i = 0, at = j; i < h.key_size; ++i, at += h.value_size) {
      const auto row = hn::MulAdd(all(k[i]), written, hn::Mul(decay, piece.load(before + at)));
      piece.store(row, after + at);
      read = hn::MulAdd(all(q[i]), row, read);
    }
    piece.store(missing, error + j);
    if (out != nullptr) piece.store(read, out + token * h.value_stride + j);
  });
}

template <class T>
void delta_rule(const DeltaHead<T>& h, T* out) {
  T *const state = h.scratch, *const error = state + h.key_size * h.value_size;
  std::fill(state, error, T(0));
  for (int64_t token = 0; token < h.tokens; ++token) delta_step(h, token, state, state, error, out);
}

// Turns `d_state` from the gradient at the state after a token into that at the state before it.
template <class T>
void delta_step_gradient(const DeltaHead<T>& h, const DeltaGradient<T>& g, int64_t token,
                         const T* before, const T* error, T* d_state) {
  const int64_t key = token * h.key_stride, gate = token * h.gate_stride;
  const T *const q = h.q + key, *const k = h.k + key;
  const T *const after = before + h.key_size * h.value_size, *const d_out =
                                                                 g.d_out + token * h.value_stride;
  T* const d_error = g.d_v + token * h.value_stride;
  const auto decay = all(std::exp(-h.rate[gate])), beta = all(h.beta[gate]), zero = all(T(0));
  auto d_beta = zero, d_decay = zero;
  for_pieces<Tag<T>>(h.value_size, [&](int64_t j, auto piece) DEPTHSCOPE_INLINE {
    auto d_written = zero;
    for (int64_t i = 0, at = j; i < h.key_size; ++i, at += h.value_size) {
      const auto row = hn::MulAdd(all(q[i]), piece.load(d_out + j), piece.load(d_state + at));
      piece.store(row, d_state + at);
      d_written = hn::MulAdd(all(k[i]), row, d_written);
    }
    piece.store(hn::Mul(beta, d_written), d_error + j);
    d_beta = hn::MulAdd(d_written, piece.load(error + j), d_beta);
  });
  for (int64_t i = 0; i < h.key_size; ++i) {
    auto d_q = zero, d_k = zero;
    for_pieces<Tag<T>>(h.value_size, [&](int64_t j, auto piece) DEPTHSCOPE_INLINE {
      const int64_t at = i * h.value_size + j;
      const auto decayed = hn::Mul(decay, piece.load(before + at)),
                 d_row = piece.load(d_state + at), d_missing = piece.load(d_error + j);
      d_q = hn::MulAdd(piece.load(after + at), piece.load(d_out + j), d_q);
      d_k = hn::MulAdd(d_row, hn::Mul(beta, piece.load(error + j)), d_k);
      d_k = hn::NegMulAdd(decayed, d_missing, d_k);
      const auto d_decayed = hn::NegMulAdd(all(k[i]), d_missing, d_row);
      d_decay = hn::MulAdd(d_decayed, decayed, d_decay);
      piece.store(hn::Mul(decay, d_decayed), d_state + at);
    });
    g.d_q[key + i] = total(d_q);
    g.d_k[key + i] = total(d_k);
  }
  g.d_beta[gate] = total(d_beta);
  g.d_rate[gate] = -total(d_decay);
}

// A first walk keeps the state at the start of each segment. The segments then go from last to
// first, and each makes its own states again.
template <class T>
void delta_rule_gradient(const DeltaHead<T>& h, const DeltaGradient<T>& g) {
  const int64_t size = h.key_size * h.value_size, length = delta_segment(h.tokens),
                last = (h.tokens - 1) / length;
  T *const starts = h.scratch, *const states = starts + length * size,
           *const d_state = states + (length + 1) * size, *const errors = d_state + size;
  std::fill_n(starts, size, T(0));
  std::fill_n(d_state, size, T(0));
  for (int64_t token = 0; token < last * length; ++token) {
    T* const next = starts + (token / length + 1) * size;
    delta_step<T>(h, token, token % length == 0 ? next - size : next, next, errors, nullptr);
  }
  for (int64_t segment = last; segment >= 0; --segment) {
    const int64_t first = segment * length, count = std::min(length, h.tokens - first);
    std::copy_n(starts + segment * size, size, states);
    for (int64_t i = 0; i < count; ++i) {
      delta_step<T>(h, first + i, states + i * size, states + (i + 1) * size,
                    errors + i * h.value_size, nullptr);
    }
    for (int64_t i = count; i-- > 0;)
      delta_step_gradient(h, g, first + i, states + i * size, errors + i * h.value_size, d_state);
  }
}
