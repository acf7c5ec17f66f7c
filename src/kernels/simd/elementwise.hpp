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

template <ActivationFunction kFunction, class T>
void activate_with(int64_t n, const T* x, T* out, T* derivatives) {
  for_pieces<Tag<T>>(n, [&](int64_t i, auto piece) DEPTHSCOPE_INLINE {
    Vec<T> derivative;
    fetch_next_page(out, i);
    fetch_next_page(derivatives, i);
    piece.store(activation_at<kFunction>(piece.load(x + i), derivative), out + i);
    if (derivatives != nullptr) piece.store(derivative, derivatives + i);
  });
}

template <class T>
void activate(ActivationFunction which, int64_t n, const T* x, T* out, T* derivatives) {
  switch (which) {
    case ActivationFunction::gelu:
      return activate_with<ActivationFunction::gelu>(n, x, out, derivatives);
    case ActivationFunction::relu:
      return activate_with<ActivationFunction::relu>(n, x, out, derivatives);
    case ActivationFunction::silu:
      return activate_with<ActivationFunction::silu>(n, x, out, derivatives);
    case ActivationFunction::tanh:
      return activate_with<ActivationFunction::tanh>(n, x, out, derivatives);
    case ActivationFunction::gelu_tanh:
      return activate_with<ActivationFunction::gelu_tanh>(n, x, out, derivatives);
    case ActivationFunction::sigmoid:
      return activate_with<ActivationFunction::sigmoid>(n, x, out, derivatives);
  }
}
