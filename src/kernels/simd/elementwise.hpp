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

template <class T>
void activate(ActivationFunction which, int64_t n, const T* x, T* out, T* derivatives) {
  with_function(which, [=](auto function) DEPTHSCOPE_INLINE {
    for_pieces<Tag<T>>(n, [=](int64_t i, auto piece) DEPTHSCOPE_INLINE {
      Vec<T> derivative;
      fetch_next_page(derivatives, i);
      piece.store(activation_at<function()>(piece.load(x + i), derivative), out + i);
      if (derivatives != nullptr) piece.store(derivative, derivatives + i);
    });
  });
}

template <class T>
void gate(const Gate<T>& given) {
  const Gate<T> p = given;
  with_function(p.function, [&](auto function) DEPTHSCOPE_INLINE {
    for_pieces<Tag<T>>(p.size, [&](int64_t i, auto piece) DEPTHSCOPE_INLINE {
      Vec<T> derivative;
      for (const T* array : {p.gate, p.x}) fetch(array, i + 512, 1);
      const auto opening = activation_at<function()>(piece.load(p.gate + i), derivative),
                 x = piece.load(p.x + i);
      if (p.out != nullptr) piece.store(hn::Mul(opening, x), p.out + i);
      if (p.d_out == nullptr) return;
      const auto d = piece.load(p.d_out + i);
      piece.store(hn::Mul(hn::Mul(d, x), derivative), p.d_gate + i);
      piece.store(hn::Mul(d, opening), p.d_x + i);
    });
  });
}
