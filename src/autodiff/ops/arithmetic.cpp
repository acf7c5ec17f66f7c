// Sums, products and broadcasts.
#include <numeric>

#include "autodiff/ops/shapes.hpp"

namespace depthscope::autodiff {
namespace {

template <class T>
struct Sum : Op<T> {
  using Op<T>::in, Op<T>::out;
  std::array<T, 2> factor{};

  bool accumulates() const override { return true; }
  bool passes_gradient_to(int input) const override { return factor[input] == 1; }
  bool saves_anything() const override { return false; }

  void forward(const Worker<T>& w, bool /*for_backward*/) override {
    const int64_t first = w.rows.begin;
    w.kernels.combine(w.rows.size() * out->cols, factor[0], in[0]->row(first), factor[1],
                      in[1] != nullptr ? in[1]->row(first) : nullptr, out->row(first));
  }

  void backward(const Worker<T>& w, const typename Op<T>::Sinks& sinks) override {
    for (int i = 0; i < 2; ++i) {
      if (sinks[i].data == nullptr || sinks[i].data == out->grad) continue;
      T* const to = sinks[i].data + w.rows.begin * out->cols;
      // The product is rounded before the addition, as it is on the way through a spare buffer.
      w.kernels.combine(w.rows.size() * out->cols, sinks[i].accumulate ? 1 : factor[i],
                        sinks[i].accumulate ? to : out->grad_row(w.rows.begin), factor[i],
                        sinks[i].accumulate ? out->grad_row(w.rows.begin) : nullptr, to);
    }
  }
};

template <class T>
struct Multiply : Op<T> {
  using Op<T>::in, Op<T>::out;

  void forward(const Worker<T>& w, bool /*for_backward*/) override {
    const int64_t first = w.rows.begin;
    w.kernels.multiply(w.rows.size() * out->cols, in[0]->row(first), in[1]->row(first),
                       out->row(first));
  }

  void backward(const Worker<T>& w, const typename Op<T>::Sinks& sinks) override {
    const int64_t first = w.rows.begin;
    for (int i = 0; i < 2; ++i) {
      if (sinks[i].data == nullptr) continue;
      w.kernels.multiply(w.rows.size() * out->cols, out->grad_row(first), in[1 - i]->row(first),
                         sinks[i].data + first * out->cols);
    }
  }
};

template <class T>
struct Broadcast : Op<T> {
  using Op<T>::in, Op<T>::out;
  Tensor<T> column_totals = nullptr;

  void forward(const Worker<T>& w, bool /*for_backward*/) override {
    if (in[0]->size() == 1)
      return std::fill(out->row(w.rows.begin), out->row(w.rows.end), in[0]->data[0]);
    for (int64_t row = w.rows.begin; row < w.rows.end; ++row) {
      std::copy_n(in[0]->data, out->cols, out->row(row));
    }
  }

  void backward_parameters(const Worker<T>& w, const typename Op<T>::Sinks& sinks) override {
    if (in[0]->owned.empty()) return;
    if (in[0]->size() == 1) {
      T* const totals = column_totals->data;
      w.kernels.column_sums(out->rows, out->cols, out->grad, out->cols, totals);
      sinks[0].data[0] = T(std::accumulate(totals, totals + out->cols, 0.0));
      return;
    }
    const int64_t first = in[0]->owned.begin * in[0]->cols;
    w.kernels.column_sums(out->rows, in[0]->owned.size() * in[0]->cols, out->grad + first,
                          out->cols, sinks[0].data + first);
  }
};

template <class T>
struct SideBySide : Op<T> {
  using Op<T>::in, Op<T>::out;

  bool saves_anything() const override { return false; }
  bool is_exact() const override { return true; }

  void forward(const Worker<T>& w, bool /*for_backward*/) override {
    for (int64_t row = w.rows.begin; row < w.rows.end; ++row) {
      std::copy_n(in[1]->row(row), in[1]->cols,
                  std::copy_n(in[0]->row(row), in[0]->cols, out->row(row)));
    }
  }

  void backward(const Worker<T>& w, const typename Op<T>::Sinks& sinks) override {
    for (int i = 0; i < 2; ++i) {
      for (int64_t row = w.rows.begin; sinks[i].data != nullptr && row < w.rows.end; ++row) {
        std::copy_n(out->grad_row(row) + i * in[0]->cols, in[i]->cols,
                    sinks[i].data + row * in[i]->cols);
      }
    }
  }
};

// The source is no input, so no gradient reaches it.
template <class T>
struct StopGradient : Op<T> {
  Tensor<T> source = nullptr;

  bool saves_anything() const override { return false; }
  bool is_exact() const override { return true; }

  void forward(const Worker<T>& w, bool /*for_backward*/) override {
    std::copy(source->row(w.rows.begin), source->row(w.rows.end), this->out->row(w.rows.begin));
  }
};

}  // namespace

template <class T>
Tensor<T> sum(const Terms<T>& terms) {
  auto& op = expect_alike("sum", terms.x, terms.y)
                 .template record<Sum<T>>({terms.x, terms.y}, terms.x->cols);
  op.factor = {T(terms.a), T(terms.b)};
  return op.out;
}

template <class T>
Tensor<T> multiply(Tensor<T> x, Tensor<T> y) {
  Tape<T>& tape = expect_alike("multiply", x, y);
  tape.save(x);
  tape.save(y);
  return tape.template record<Multiply<T>>({x, y}, x->cols).out;
}

template <class T>
Tensor<T> broadcast(Tensor<T> parameter, int64_t cols) {
  expect_parameter("broadcast", parameter, parameter->rows,
                   parameter->size() == 1 ? 1 : cols / parameter->rows);
  expect_divides("broadcast", parameter->rows, cols);
  auto& op = parameter->tape->template record<Broadcast<T>>({parameter}, cols);
  op.column_totals = parameter->tape->buffer(1, cols, Lifetime::backward);
  return op.out;
}

template <class T>
Tensor<T> stop_gradient(Tensor<T> x) {
  auto& op = expect_alike("stop_gradient", x).template record<StopGradient<T>>({}, x->cols);
  op.source = x;
  op.out->format = x->format;
  return op.out;
}

template <class T>
Tensor<T> side_by_side(Tensor<T> x, Tensor<T> y) {
  expect_alike("side_by_side", y);
  return expect_alike("side_by_side", x)
      .template record<SideBySide<T>>({x, y}, x->cols + y->cols)
      .out;
}

template Tensor<float> side_by_side(Tensor<float>, Tensor<float>);
template Tensor<double> side_by_side(Tensor<double>, Tensor<double>);
template Tensor<float> stop_gradient(Tensor<float>);
template Tensor<double> stop_gradient(Tensor<double>);
template Tensor<float> sum(const Terms<float>&);
template Tensor<double> sum(const Terms<double>&);
template Tensor<float> multiply(Tensor<float>, Tensor<float>);
template Tensor<double> multiply(Tensor<double>, Tensor<double>);
template Tensor<float> broadcast(Tensor<float>, int64_t);
template Tensor<double> broadcast(Tensor<double>, int64_t);

}  // namespace depthscope::autodiff
