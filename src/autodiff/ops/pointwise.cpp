// Functions of one element. The forward pass saves the derivative, and the backward pass multiplies
// by it. An input in 16 bits is saved instead, and the backward pass makes the derivative.
#include <cmath>

#include "autodiff/ops/shapes.hpp"

namespace depthscope::autodiff {
namespace {

// Rule::operator()(kernels, first element, n, x, out, derivative, whether the derivative is wanted)
template <class T, class Rule>
struct Pointwise : Op<T> {
  using Op<T>::in, Op<T>::out;
  Rule rule{};
  Tensor<T> derivative = nullptr;

  bool saves_input() const { return is_16_bit(in[0]->format); }
  bool works_in_place() const override { return true; }

  void forward(const Worker<T>& w, bool for_backward) override {
    const int64_t first = w.rows.begin * out->cols;
    rule(w.kernels, first, w.rows.size() * out->cols, in[0]->data + first, out->data + first,
         derivative->data + first, for_backward && !saves_input());
  }

  void backward(const Worker<T>& w, const typename Op<T>::Sinks& sinks) override {
    const int64_t first = w.rows.begin * out->cols;
    if (saves_input()) {
      rule(w.kernels, first, w.rows.size() * out->cols, in[0]->data + first, sinks[0].data + first,
           derivative->data + first, true);
    }
    w.kernels.multiply(w.rows.size() * out->cols, out->grad + first, derivative->data + first,
                       sinks[0].data + first);
  }
};

template <class T, class Rule>
Tensor<T> pointwise(const char* name, Tensor<T> x, const Rule& rule) {
  Tape<T>& tape = expect_alike(name, x);
  auto& op = tape.template record<Pointwise<T, Rule>>({x}, x->cols);
  op.rule = rule;
  op.derivative =
      tape.buffer(x->rows, x->cols, op.saves_input() ? Lifetime::forward : Lifetime::saved);
  if (op.saves_input()) tape.save(x);
  return op.out;
}

struct ActivationRule {
  ActivationFunction function;

  template <class T>
  void operator()(const kernels::Kernels<T>& kernels, int64_t /*first*/, int64_t n, const T* x,
                  T* out, T* derivative, bool derivative_wanted) const {
    kernels.activate(function, n, x, out, derivative_wanted ? derivative : nullptr);
  }
};

struct ElementaryRule {
  Elementary function;
  double c;

  // The value and the derivative.
  template <class T>
  std::pair<T, T> at(T x) const {
    switch (function) {
      case Elementary::shift:
        return {x + T(c), 1};
      case Elementary::power:
        return {std::pow(x, T(c)), c == 0 ? 0 : T(c) * std::pow(x, T(c - 1))};
      case Elementary::exp:
        return {std::exp(x), std::exp(x)};
      case Elementary::abs:
        return {std::abs(x), T(x > 0) - T(x < 0)};
      case Elementary::softplus:
        return {std::max(x, T(0)) + std::log1p(std::exp(-std::abs(x))), 1 / (1 + std::exp(-x))};
      case Elementary::log:
        break;
    }
    return {std::log(x), 1 / x};
  }

  template <class T>
  void operator()(const kernels::Kernels<T>& /*kernels*/, int64_t /*first*/, int64_t n, const T* x,
                  T* out, T* derivative, bool /*derivative_wanted*/) const {
    for (int64_t i = 0; i < n; ++i) std::tie(out[i], derivative[i]) = at(x[i]);
  }
};

// The mask is a function of the key and the element's index, so recomputing repeats it.
struct DropoutRule {
  double rate;
  kernels::DrawKey key;
  int64_t first_draw;

  template <class T>
  void operator()(const kernels::Kernels<T>& kernels, int64_t first, int64_t n, const T* x, T* out,
                  T* derivative, bool /*derivative_wanted*/) const {
    kernels.draw(kernels::Distribution::uniform, key, first_draw + first, n, 1, derivative);
    const T threshold = T(float(2 * rate - 1)), kept = T(1 / (1 - rate));
#pragma omp simd
    for (int64_t i = 0; i < n; ++i) derivative[i] = derivative[i] < threshold ? 0 : kept;
    kernels.multiply(n, x, derivative, out);
  }
};

// It saves its two inputs alone, which is half of what activate() and multiply() would.
template <class T>
struct Gate : Op<T> {
  using Op<T>::in, Op<T>::out;
  ActivationFunction function{};

  bool works_in_place() const override { return true; }

  kernels::Gate<T> own_rows(const Worker<T>& w) const {
    const int64_t first = w.rows.begin;
    return {function, w.rows.size() * out->cols, in[0]->row(first), in[1]->row(first),
            out->row(first)};
  }
  void forward(const Worker<T>& w, bool /*for_backward*/) override { w.kernels.gate(own_rows(w)); }

  void backward(const Worker<T>& w, const typename Op<T>::Sinks& sinks) override {
    kernels::Gate<T> rows = own_rows(w);
    rows.d_out = out->grad_row(w.rows.begin);
    rows.d_gate = sinks[0].data + w.rows.begin * out->cols;
    rows.d_x = sinks[1].data + w.rows.begin * out->cols;
    w.kernels.gate(rows);
  }
};

}  // namespace

template <class T>
Tensor<T> activate(ActivationFunction function, Tensor<T> x) {
  return pointwise("activate", x, ActivationRule{function});
}

template <class T>
Tensor<T> gated(ActivationFunction function, Tensor<T> gate, Tensor<T> x) {
  Tape<T>& tape = expect_alike("gated", gate, x);
  // Fusing would skip the rounding of the activation.
  if (is_16_bit(tape.formats().products) || !gate->differentiable || !x->differentiable) {
    return multiply(activate(function, gate), x);
  }
  tape.save(gate);
  tape.save(x);
  auto& op = tape.template record<Gate<T>>({gate, x}, x->cols);
  op.function = function;
  op.out->can_be_remade = true;
  return op.out;
}

template <class T>
Tensor<T> apply(Elementary function, Tensor<T> x, double c) {
  const Tensor<T> out = pointwise("apply", x, ElementaryRule{function, c});
  // Autocast computes powers, exponentials and logarithms in float32.
  if (function != Elementary::shift && function != Elementary::abs) {
    out->format = x->tape->formats().activations;
  }
  return out;
}

template <class T>
Tensor<T> dropout(Tensor<T> x, double rate, kernels::DrawKey key, int64_t first_draw) {
  return pointwise("dropout", x, DropoutRule{rate, key, first_draw});
}

template Tensor<float> activate(ActivationFunction, Tensor<float>);
template Tensor<double> activate(ActivationFunction, Tensor<double>);
template Tensor<float> gated(ActivationFunction, Tensor<float>, Tensor<float>);
template Tensor<double> gated(ActivationFunction, Tensor<double>, Tensor<double>);
template Tensor<float> apply(Elementary, Tensor<float>, double);
template Tensor<double> apply(Elementary, Tensor<double>, double);
template Tensor<float> dropout(Tensor<float>, double, kernels::DrawKey, int64_t);
template Tensor<double> dropout(Tensor<double>, double, kernels::DrawKey, int64_t);

}  // namespace depthscope::autodiff
