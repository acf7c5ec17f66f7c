// Attention, and the rotation that gives it positions.
#include "autodiff/ops/shapes.hpp"

namespace depthscope::autodiff {
namespace {

template <class T>
struct Attention : Op<T> {
  using Op<T>::in, Op<T>::out;
  AttentionOptions options;
  Tensor<T> probabilities = nullptr, d_logits = nullptr;  // a row for each group and head
  std::array<Tensor<T>, 3> discarded{};                   // for inputs that want no gradient

  bool local(const Worker<T>& w) const override { return w.whole_groups; }

  // visit(index of group and head, offset of its first element, head)
  template <class Visit>
  void for_heads(const Worker<T>& w, const Visit& visit) const {
    const int64_t size = out->cols / options.heads, length = w.shape.group_size;
    const Range mine = w.share_of_groups(options.heads);
    for (int64_t i = mine.begin; i < mine.end; ++i) {
      const int64_t group = i / options.heads,
                    at = group * length * out->cols + i % options.heads * size;
      visit(i, at,
            kernels::Head<T>{length, w.shape.length(group, options.key_lengths), size, out->cols,
                             options.causal, in[0]->data + at, in[1]->data + at, in[2]->data + at,
                             probabilities->row(i)});
    }
  }

  void forward(const Worker<T>& w, bool for_backward) override {
    const int64_t first = w.share_of_groups(options.heads).begin;
    for_heads(w, [&](int64_t i, int64_t at, kernels::Head<T> head) {
      kernels::HeadSummary* summary =
          options.summaries != nullptr ? options.summaries + i : nullptr;
      if (summary != nullptr)
        summary->queries = w.shape.length(i / options.heads, options.query_lengths);
      if (!for_backward) head.probabilities = probabilities->row(first);  // stays in the cache
      w.kernels.attend(head, out->data + at, summary, w.workspace);
    });
  }

  void backward(const Worker<T>& w, const typename Op<T>::Sinks& sinks) override {
    const int64_t first = w.share_of_groups(options.heads).begin;
    const auto sink = [&](int i) {
      return sinks[i].data != nullptr ? sinks[i].data : discarded[i]->data;
    };
    for_heads(w, [&](int64_t /*i*/, int64_t at, const kernels::Head<T>& head) {
      w.kernels.attend_gradient(
          head, {out->grad + at, sink(0) + at, sink(1) + at, sink(2) + at, d_logits->row(first)},
          w.workspace);
    });
  }
};

template <class T>
struct RotatePairs : Op<T> {
  using Op<T>::in, Op<T>::out;
  const T* rope_table = nullptr;
  int64_t head_size = 0;

  void rotate(const Worker<T>& w, const T* from, T* to, T direction) const {
    for (int64_t row = w.rows.begin; row < w.rows.end; ++row) {
      const T* angles = rope_table + row % w.shape.group_size * head_size;
      for (int64_t head = row * out->cols; head < (row + 1) * out->cols; head += head_size) {
#pragma omp simd
        for (int64_t i = 0; i < head_size; i += 2) {
          const T sine = direction * angles[i], cosine = angles[i + 1];
          const T x = from[head + i], y = from[head + i + 1];
          to[head + i] = x * cosine - y * sine;
          to[head + i + 1] = x * sine + y * cosine;
        }
      }
    }
  }

  void forward(const Worker<T>& w, bool /*for_backward*/) override {
    rotate(w, in[0]->data, out->data, 1);
  }
  void backward(const Worker<T>& w, const typename Op<T>::Sinks& sinks) override {
    rotate(w, out->grad, sinks[0].data, -1);
  }
};

}  // namespace

template <class T>
Tensor<T> attention(Tensor<T> q, Tensor<T> k, Tensor<T> v, const AttentionOptions& options) {
  Tape<T>& tape = expect_alike("attention", q, k, v);
  expect_divides("attention", options.heads, q->cols);
  auto& op = tape.template record<Attention<T>>({q, k, v}, q->cols);
  op.options = options;
  const int64_t heads = tape.shape().groups * options.heads, length = tape.shape().group_size;
  op.probabilities = tape.buffer(heads, length * kernels::padded_row(length), Lifetime::saved);
  op.d_logits = tape.buffer(heads, op.probabilities->cols, Lifetime::backward);
  for (int i = 0; i < 3; ++i) {
    tape.save(op.in[i]);
    if (!op.in[i]->differentiable)
      op.discarded[i] = tape.buffer(q->rows, q->cols, Lifetime::backward);
  }
  tape.count_flops(4.0 * double(q->size()) * double(length));
  return op.out;
}

template <class T>
Tensor<T> rotate_pairs(Tensor<T> x, const T* rope_table, int64_t head_size) {
  expect_divides("rotate_pairs", head_size, x->cols);
  expect_divides("rotate_pairs", 2, head_size);
  auto& op = expect_alike("rotate_pairs", x).template record<RotatePairs<T>>({x}, x->cols);
  op.rope_table = rope_table;
  op.head_size = head_size;
  return op.out;
}

template Tensor<float> attention(Tensor<float>, Tensor<float>, Tensor<float>,
                                 const AttentionOptions&);
template Tensor<double> attention(Tensor<double>, Tensor<double>, Tensor<double>,
                                  const AttentionOptions&);
template Tensor<float> rotate_pairs(Tensor<float>, const float*, int64_t);
template Tensor<double> rotate_pairs(Tensor<double>, const double*, int64_t);

}  // namespace depthscope::autodiff
