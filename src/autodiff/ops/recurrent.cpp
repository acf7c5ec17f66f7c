// The ops that mix a sequence's tokens without attention, in time and memory linear in its length.
#include "autodiff/ops/product_input.hpp"
#include "autodiff/ops/shapes.hpp"

namespace depthscope::autodiff {
namespace {

template <class T>
struct Convolution : Op<T> {
  using Op<T>::in, Op<T>::out;
  Tensor<T> x = nullptr;  // the first input, in the products' format
  Tensor<T> weights =
      nullptr;  // [chunks, taps × cols]: a worker rounds them into its first chunk's

  bool local(const Worker<T>& w) const override { return w.whole_groups; }
  bool saves_anything() const override { return false; }

  void add_product(const T* a, const T* b, T* sum) const {
#pragma omp simd
    for (int64_t col = 0; col < out->cols; ++col) sum[col] += a[col] * b[col];
  }

  // to[row] = Σ weight[taps − 1 − lag] ⊙ from[row + direction × lag], within the row's group.
  void convolve(const Worker<T>& w, const T* from, T* to, int64_t direction) const {
    if (w.rows.empty()) return;
    const int64_t taps = in[1]->rows, cols = out->cols, length = w.shape.group_size;
    T* const weight = weights->row(w.chunks.begin);
    std::copy_n(in[1]->data, in[1]->size(), weight);
    w.kernels.round_in_place(x->format, in[1]->size(), weight);
    for (int64_t row = w.rows.begin; row < w.rows.end; ++row) {
      const int64_t reach = direction < 0 ? row % length + 1 : length - row % length;
      std::fill_n(to + row * cols, cols, T(0));
      for (int64_t lag = 0; lag < std::min(taps, reach); ++lag) {
        add_product(weight + (taps - 1 - lag) * cols, from + (row + direction * lag) * cols,
                    to + row * cols);
      }
    }
  }

  void forward(const Worker<T>& w, bool /*for_backward*/) override {
    convolve(w, x->data, out->data, -1);
  }

  void backward(const Worker<T>& w, const typename Op<T>::Sinks& sinks) override {
    if (sinks[0].data != nullptr) convolve(w, out->grad, sinks[0].data, 1);
  }

  void backward_parameters(const Worker<T>& w, const typename Op<T>::Sinks& sinks) override {
    for (int64_t tap = in[1]->owned.begin; tap < in[1]->owned.end; ++tap) {
      const int64_t lag = in[1]->rows - 1 - tap;
      T* const sum = sinks[1].data + tap * out->cols;
      std::fill_n(sum, out->cols, T(0));
      for (int64_t row = 0; row < out->rows; ++row) {
        if (row % w.shape.group_size >= lag)
          add_product(out->grad_row(row), x->row(row - lag), sum);
      }
    }
  }
};

// Inputs: q, k, v, gates.
template <class T>
struct DeltaRule : Op<T> {
  using Op<T>::in, Op<T>::out;
  Tensor<T> scratch = nullptr;  // a row for each group and head; a worker uses that of its first

  bool local(const Worker<T>& w) const override { return w.whole_groups; }
  bool saves_anything() const override { return false; }
  int64_t heads() const { return in[3]->cols / 2; }

  // Where a head begins in a tensor like q, v or the gates.
  struct Offsets {
    int64_t key, value, gate;
  };

  template <class Visit>
  void for_heads(const Worker<T>& w, const Visit& visit) const {
    const int64_t key_size = in[0]->cols / heads(), value_size = out->cols / heads();
    const Range mine = w.share_of_groups(heads());
    for (int64_t i = mine.begin; i < mine.end; ++i) {
      const int64_t row = i / heads() * w.shape.group_size, head = i % heads();
      const Offsets at{row * in[0]->cols + head * key_size, row * out->cols + head * value_size,
                       row * in[3]->cols + head};
      visit(at,
            kernels::DeltaHead<T>{w.shape.group_size, key_size, value_size, in[0]->cols, out->cols,
                                  in[3]->cols, in[0]->data + at.key, in[1]->data + at.key,
                                  in[2]->data + at.value, in[3]->data + at.gate,
                                  in[3]->data + at.gate + heads(), scratch->row(mine.begin)});
    }
  }

  void forward(const Worker<T>& w, bool /*for_backward*/) override {
    for_heads(w, [&](Offsets at, const kernels::DeltaHead<T>& head) {
      w.kernels.delta_rule(head, out->data + at.value);
    });
  }

  void backward(const Worker<T>& w, const typename Op<T>::Sinks& sinks) override {
    for_heads(w, [&](Offsets at, const kernels::DeltaHead<T>& head) {
      w.kernels.delta_rule_gradient(
          head,
          {out->grad + at.value, sinks[0].data + at.key, sinks[1].data + at.key,
           sinks[2].data + at.value, sinks[3].data + at.gate, sinks[3].data + at.gate + heads()});
    });
  }
};

}  // namespace

template <class T>
Tensor<T> causal_convolution(Tensor<T> x, Tensor<T> weight) {
  Tape<T>& tape = expect_alike("causal_convolution", x);
  expect_parameter("causal_convolution", weight, weight->rows, x->cols);
  const Tensor<T> input = product_input(x);
  auto& op = tape.template record<Convolution<T>>({x, weight}, x->cols);
  op.x = input;
  op.weights = tape.buffer(tape.shape().chunks(), weight->size(), Lifetime::forward);
  op.input_format = op.out->format = input->format;
  return op.out;
}

template <class T>
Tensor<T> delta_rule(Tensor<T> q, Tensor<T> k, Tensor<T> v, Tensor<T> gates) {
  Tape<T>& tape = expect_alike("delta_rule", q, k);
  expect_divides("delta_rule", 2, gates->cols);
  const int64_t heads = gates->cols / 2;
  for (const Tensor<T> x : {q, k, v, gates}) {
    expect_alike("delta_rule", x);
    expect_divides("delta_rule", heads, x->cols);
    if (!x->differentiable) throw std::invalid_argument("delta_rule: every input needs a gradient");
    tape.save(x);
  }
  auto& op = tape.template record<DeltaRule<T>>({q, k, v, gates}, v->cols);
  op.out->format = v->format;
  op.scratch =
      tape.buffer(tape.shape().groups * heads,
                  kernels::delta_scratch(tape.shape().group_size, q->cols / heads, v->cols / heads),
                  Lifetime::forward);
  // A token reads, writes and reads the state, at about a fifth of a large product's pace.
  const double flops = 6.0 * double(v->size()) * double(q->cols) / double(heads);
  tape.count_flops(flops);
  tape.count_overhead(4 * flops);
  return op.out;
}

template Tensor<float> causal_convolution(Tensor<float>, Tensor<float>);
template Tensor<double> causal_convolution(Tensor<double>, Tensor<double>);
template Tensor<float> delta_rule(Tensor<float>, Tensor<float>, Tensor<float>, Tensor<float>);
template Tensor<double> delta_rule(Tensor<double>, Tensor<double>, Tensor<double>, Tensor<double>);

}  // namespace depthscope::autodiff
