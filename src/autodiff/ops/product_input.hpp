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

// x in the products' format, saved for the backward pass. All products of x share one copy.
template <class T>
Tensor<T> product_input(Tensor<T> x) {
  Tape<T>& tape = *x->tape;
  if (x->format != tape.formats().products && x->product_input == nullptr) {
    auto& op = tape.template record<RoundedCopy<T>>({}, x->cols);
    op.source = x;
    op.out->format = tape.formats().products;
    x->product_input = op.out;
  }
  const Tensor<T> input = x->product_input != nullptr ? x->product_input : x;
  tape.save(input);
  return input;
}

}  // namespace depthscope::autodiff
