// Kernels that treat each element by itself.

template <class T>
void combine(int64_t n, T a, const T* x, T b, const T* y, T* out) {
  const auto va = all(a), vb = all(b);
  if (y == nullptr) {
    for_pieces<Tag<T>>(n, [&](int64_t i, auto piece) DEPTHSCOPE_INLINE {
      piece.store(hn::Mul(va, piece.load(x + i)), out + i);
    });
    return;
  }
  for_pieces<Tag<T>>(n, [&](int64_t i, auto piece) DEPTHSCOPE_INLINE {
    piece.store(hn::MulAdd(va, piece.load(x + i), hn::Mul(vb, piece.load(y + i))), out + i);
  });
}

template <class T>
void multiply(int64_t n, const T* x, const T* y, T* out) {
  for_pieces<Tag<T>>(n, [&](int64_t i, auto piece) DEPTHSCOPE_INLINE {
    fetch_next_page(y, i);
    piece.store(hn::Mul(piece.load(x + i), piece.load(y + i)), out + i);
  });
}

// body(function), with the function as a constant.
template <class Body>
HWY_INLINE void with_function(ActivationFunction function, const Body& body) {
  using enum ActivationFunction;
  switch (function) {
    case gelu:
      return body(std::integral_constant<ActivationFunction, gelu>());
    case relu:
      return body(std::integral_constant<ActivationFunction, relu>());
    case silu:
      return body(std::integral_constant<ActivationFunction, silu>());
    case tanh:
      return body(std::integral_constant<ActivationFunction, tanh>());
    case gelu_tanh:
      return body(std::integral_constant<ActivationFunction, gelu_tanh>());
    case sigmoid:
      return body(std::integral_constant<ActivationFunction, sigmoid>());
  }
}

// finish(offset, piece, value, derivative) for each vector of x.
template <class T, class Finish>
DEPTHSCOPE_INTERLEAVED void for_activations(ActivationFunction which, int64_t n, const T* x,
                                            Finish finish) {
  struct Activated {
    Vec<T> value, derivative;
  };
  with_function(which, [&](auto function) DEPTHSCOPE_INLINE {
    for_pieces_side_by_side<Tag<T>>(
        n,
        [&](int64_t i, auto piece) DEPTHSCOPE_INLINE {
          Vec<T> derivative;
          const auto value = activation_at<function()>(piece.load(x + i), derivative);
          return Activated{value, derivative};
        },
        [&](int64_t i, auto piece, const Activated& at)
            DEPTHSCOPE_INLINE { finish(i, piece, at.value, at.derivative); });
  });
}

template <class T>
void activate(ActivationFunction function, int64_t n, const T* x, T* out, T* derivatives) {
  if (derivatives == nullptr) {
    return for_activations(function, n, x,
                           [=](int64_t i, auto piece, auto value, auto /*derivative*/)
                               DEPTHSCOPE_INLINE { piece.store(value, out + i); });
  }
  for_activations(function, n, x,
                  [=](int64_t i, auto piece, auto value, auto derivative) DEPTHSCOPE_INLINE {
                    fetch(derivatives, i + kPageBytes / sizeof(T), 1);
                    piece.store(value, out + i);
                    piece.store(derivative, derivatives + i);
                  });
}

template <class T>
void gate(const Gate<T>& p) {
  if (p.d_out == nullptr) {
    return for_activations(
        p.function, p.size, p.gate,
        [p](int64_t i, auto piece, auto opening, auto /*derivative*/)
            DEPTHSCOPE_INLINE { piece.store(hn::Mul(opening, piece.load(p.x + i)), p.out + i); });
  }
  for_activations(p.function, p.size, p.gate,
                  [p](int64_t i, auto piece, auto opening, auto derivative) DEPTHSCOPE_INLINE {
                    for (const T* array : {p.gate, p.x})
                      fetch(array, i + kPageBytes / sizeof(T), 1);
                    const auto x = piece.load(p.x + i), d = piece.load(p.d_out + i);
                    piece.store(hn::Mul(opening, x), p.out + i);
                    piece.store(hn::Mul(hn::Mul(d, x), derivative), p.d_gate + i);
                    piece.store(hn::Mul(d, opening), p.d_x + i);
                  });
}
