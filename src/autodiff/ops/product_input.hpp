// The cast that PyTorch's autocast puts before a matrix product.
#pragma once

#include "autodiff/tape.hpp"

namespace depthscope::autodiff {

// The copy has no gradient: a product gives its own straight to the source.
template <class T>
struct RoundedCopy : Op<T> {
  using Op<T>::out;
  Tensor<T> source = nullptr;

  bool saves_anything() const override { return false; }
  bool is_exact() const override { return true; }

  void forward(const Worker<T>& w, bool /*for_backward*/) override {
    w.kernels.round(out->format, w.rows.size() * out->cols, source->row(w.rows.begin),
                    out->row(w.rows.begin));
  }
};

// x in the products' format. All products of x share one copy.
template <class T>
Tensor<T> in_product_format(Tensor<T> x) {
  Tape<T>& tape = *x->tape;
  if (x->format != tape.formats().products && x->product_input == nullptr) {
    auto& op = tape.template record<RoundedCopy<T>>({}, x->cols);
    op.source = x;
    op.out->format = tape.formats().products;
    x->product_input = op.out;
  }
  return x->product_input != nullptr ? x->product_input : x;
}

// The same, saved for the backward pass.
template <class T>
Tensor<T> product_input(Tensor<T> x) {
  const Tensor<T> input = in_product_format(x);
  Tape<T>::save(input);
  return input;
}

}  // namespace depthscope::autodiff
