// Tokens to their experts' slots, through the experts' weights, and back. See experts.hpp.
#include "autodiff/experts.hpp"
#include "autodiff/ops/product_input.hpp"
#include "autodiff/ops/shapes.hpp"

namespace depthscope::autodiff {
namespace {

// A token's slots lie among the rows of any worker.
template <class T>
struct BetweenTokensAndSlots : Op<T> {
  Routing<T> routing;

  bool local(const Worker<T>& w) const override { return w.count == 1; }
  bool saves_anything() const override { return false; }

  // visit(choice, offset of its token, offset of its slot) for the worker's tokens, in tensors with
  // `width` values for each.
  template <class Visit>
  void for_choices(const Worker<T>& w, int64_t width, const Visit& visit) const {
    const int64_t top_k = routing.options.top_k;
    for (int64_t row = w.rows.begin; row < w.rows.end; ++row) {
      for (int64_t choice = row * top_k; choice < (row + 1) * top_k; ++choice)
        visit(choice, row * width, routing.slot_of()[choice] * width);
    }
  }

  // tokens = Σ weight × slot. Null weights are 1.
  void gather(const Worker<T>& w, int64_t width, const T* weights, const T* slots,
              T* tokens) const {
    int64_t last = -1;
    for_choices(w, width, [&](int64_t choice, int64_t token, int64_t slot) {
      w.kernels.combine(width, weights != nullptr ? weights[choice] : 1, slots + slot, 1,
                        std::exchange(last, token) == token ? tokens + token : nullptr,
                        tokens + token);
    });
  }

  // slot = weight × token
  void scatter(const Worker<T>& w, int64_t width, const T* weights, const T* tokens,
               T* slots) const {
    for_choices(w, width, [&](int64_t choice, int64_t token, int64_t slot) {
      w.kernels.combine(width, weights != nullptr ? weights[choice] : 1, tokens + token, 0, nullptr,
                        slots + slot);
    });
  }
};

template <class T>
struct Dispatch : BetweenTokensAndSlots<T> {
  using Op<T>::in, Op<T>::out;

  bool is_exact() const override { return true; }

  void forward(const Worker<T>& w, bool /*for_backward*/) override {
    this->scatter(w, in[0]->cols, nullptr, in[0]->data, out->data);
  }

  void backward(const Worker<T>& w, const typename Op<T>::Sinks& sinks) override {
    this->gather(w, in[0]->cols, nullptr, out->grad, sinks[0].data);
  }
};

// Inputs: slots, weights.
template <class T>
struct Combine : BetweenTokensAndSlots<T> {
  using Op<T>::in, Op<T>::out;

  void forward(const Worker<T>& w, bool /*for_backward*/) override {
    this->gather(w, out->cols, in[1]->data, in[0]->data, out->data);
  }

  void backward(const Worker<T>& w, const typename Op<T>::Sinks& sinks) override {
    if (sinks[0].data != nullptr)
      this->scatter(w, out->cols, in[1]->data, out->grad, sinks[0].data);
    if (sinks[1].data == nullptr) return;
    this->for_choices(w, out->cols, [&](int64_t choice, int64_t token, int64_t slot) {
      w.kernels.dots({1,
                      1,
                      1,
                      out->cols,
                      {out->grad + token, 0},
                      {in[0]->data + slot, 0},
                      {sinks[1].data + choice, 0},
                      1});
    });
  }
};

// Inputs: slots, weight, bias. The workers have equally many slots, whatever the loads are.
template <class T>
struct LinearByExpert : Op<T> {
  using Op<T>::in, Op<T>::out, Op<T>::input_format;
  Routing<T> routing;
  Tensor<T> x = nullptr;  // the first input, in the products' format

  int64_t inputs() const { return x->cols / routing.options.top_k; }
  int64_t outputs() const { return in[1]->cols; }
  bool saves_anything() const override { return false; }
  double product_flops() const override { return 2.0 * double(x->size()) * double(outputs()); }

  Range slots_of(int64_t expert) const {
    return {routing.first_slot()[expert], routing.first_slot()[expert + 1]};
  }

  static Range common(Range a, Range b) {
    return {std::max(a.begin, b.begin), std::min(a.end, b.end)};
  }

  // to = from · weight, or if `flipped` · weightᵀ. Each product fetches the next one's weights.
  void multiply(const Worker<T>& w, const T* from, T* to, bool flipped, Tensor<T> bias) const {
    const int64_t top_k = routing.options.top_k, k = flipped ? outputs() : inputs(),
                  n = flipped ? inputs() : outputs();
    for (int64_t expert = 0; expert < routing.experts(); ++expert) {
      const Range mine = common(slots_of(expert), {w.rows.begin * top_k, w.rows.end * top_k});
      if (mine.empty()) continue;
      const T* const weight = in[1]->row(expert * inputs());
      kernels::Lookahead next(&w.next_ops);
      if (expert + 1 < routing.experts()) next.add(weight + k * n, k * n * sizeof(T));
      w.kernels.product({mine.size(),
                         n,
                         k,
                         {from + mine.begin * k, k},
                         {weight, outputs(), flipped},
                         to + mine.begin * n,
                         n,
                         bias != nullptr ? bias->row(expert) : nullptr,
                         false,
                         &next,
                         input_format,
                         true},
                        w.workspace);
    }
  }

  void forward(const Worker<T>& w, bool /*for_backward*/) override {
    multiply(w, x->data, out->data, false, in[2]);
  }

  void backward(const Worker<T>& w, const typename Op<T>::Sinks& sinks) override {
    if (sinks[0].data != nullptr) multiply(w, out->grad, sinks[0].data, true, nullptr);
  }

  // d weight = xᵀ·dy and d bias = Σ dy, over each expert's slots.
  void backward_parameters(const Worker<T>& w, const typename Op<T>::Sinks& sinks) override {
    const int64_t n = outputs();
    for (int64_t expert = 0; expert < routing.experts(); ++expert) {
      const Range slots = slots_of(expert);
      const T* const d_out = out->grad + slots.begin * n;
      if (in[2] != nullptr && !common(in[2]->owned, {expert, expert + 1}).empty())
        w.kernels.column_sums(slots.size(), n, d_out, n, sinks[2].data + expert * n);
      const Range own = common(in[1]->owned, {expert * inputs(), (expert + 1) * inputs()});
      if (own.empty()) continue;
      T* const gradient = sinks[1].data + own.begin * n;
      if (slots.empty()) {
        std::fill_n(gradient, own.size() * n, T(0));
        continue;
      }
      const T* const input = x->data + (slots.begin - expert) * inputs() + own.begin;
      w.kernels.product({own.size(),
                         n,
                         slots.size(),
                         {input, inputs(), true},
                         {d_out, n},
                         gradient,
                         n,
                         nullptr,
                         false,
                         &w.next_ops,
                         input_format},
                        w.workspace);
    }
  }
};

}  // namespace

template <class T>
Tensor<T> dispatch(Tensor<T> x, const Routing<T>& routing) {
  auto& op = expect_alike("dispatch", x)
                 .template record<Dispatch<T>>({x}, x->cols * routing.options.top_k);
  op.routing = routing;
  // That of routing a value to its slot and back.
  constexpr double kPerValue = 300;
  x->tape->count_overhead(kPerValue * double(op.out->size()));
  return op.out;
}

template <class T>
Tensor<T> linear_by_expert(Tensor<T> slots, Tensor<T> weight, Optional<T> bias,
                           const Routing<T>& routing) {
  Tape<T>& tape = expect_alike("linear_by_expert", slots);
  const int64_t top_k = routing.options.top_k;
  expect_divides("linear_by_expert", top_k, slots->cols);
  expect_parameter("linear_by_expert", weight, routing.experts() * slots->cols / top_k,
                   weight->cols);
  expect_parameter("linear_by_expert", bias, routing.experts(), weight->cols);
  const Tensor<T> input = in_product_format(slots);
  tape.save_for_parameters(input);
  auto& op = tape.template record<LinearByExpert<T>>({slots, weight, bias}, top_k * weight->cols);
  op.routing = routing;
  op.x = input;
  op.input_format = op.out->format = input->format;
  tape.count_flops(op.product_flops());
  return op.out;
}

template <class T>
Tensor<T> combine(Tensor<T> slots, const Routing<T>& routing) {
  Tape<T>& tape = expect_alike("combine", slots);
  expect_divides("combine", routing.options.top_k, slots->cols);
  tape.save(slots);
  auto& op = tape.template record<Combine<T>>({slots, routing.weights},
                                              slots->cols / routing.options.top_k);
  op.routing = routing;
  op.out->format = slots->format;
  return op.out;
}

template Tensor<float> dispatch(Tensor<float>, const Routing<float>&);
template Tensor<double> dispatch(Tensor<double>, const Routing<double>&);
template Tensor<float> linear_by_expert(Tensor<float>, Tensor<float>, Tensor<float>,
                                        const Routing<float>&);
template Tensor<double> linear_by_expert(Tensor<double>, Tensor<double>, Tensor<double>,
                                         const Routing<double>&);
template Tensor<float> combine(Tensor<float>, const Routing<float>&);
template Tensor<double> combine(Tensor<double>, const Routing<double>&);

}  // namespace depthscope::autodiff
