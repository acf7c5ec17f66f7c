#include "autodiff/ops/product_input.hpp"
#include "autodiff/ops/shapes.hpp"

namespace depthscope::autodiff {
namespace {

template <class T>
struct Attention : Op<T> {
  using Op<T>::out;
  AttentionOptions options;
  std::array<Tensor<T>, 3> qkv{};                         // as product_input() gives them
  Tensor<T> probabilities = nullptr, d_logits = nullptr;  // a row for each group and head
  Tensor<T> cap_derivatives = nullptr;                    // likewise, under a soft cap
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
            kernels::Head<T>{
                length, w.shape.length(group, options.key_lengths), size, out->cols, options.causal,
                qkv[0]->data + at, qkv[1]->data + at, qkv[2]->data + at, probabilities->row(i),
                options.scale, options.window, options.softcap,
                cap_derivatives != nullptr ? cap_derivatives->row(i) : nullptr, out->format});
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

}  // namespace

template <class T>
Tensor<T> attention(Tensor<T> q, Tensor<T> k, Tensor<T> v, const AttentionOptions& options) {
  Tape<T>& tape = expect_alike("attention", q, k, v);
  expect_divides("attention", options.heads, q->cols);
  if (options.window > 0 && (!options.causal || options.key_lengths != nullptr)) {
    throw std::invalid_argument("attention: a window needs causal attention without padding");
  }
  const std::array qkv{product_input(q), product_input(k), product_input(v)};
  auto& op = tape.template record<Attention<T>>({q, k, v}, q->cols);
  op.qkv = qkv;
  op.options = options;
  const int64_t heads = tape.shape().groups * options.heads, length = tape.shape().group_size;
  op.probabilities = tape.buffer(heads, length * kernels::padded_row(length), Lifetime::saved);
  op.input_format = op.out->format = op.probabilities->format = tape.formats().products;
  op.d_logits = tape.buffer(heads, op.probabilities->cols, Lifetime::backward);
  if (options.softcap > 0) {
    op.cap_derivatives = tape.buffer(heads, op.probabilities->cols, Lifetime::saved);
  }
  for (int i = 0; i < 3; ++i) {
    if (!op.in[i]->differentiable)
      op.discarded[i] = tape.buffer(q->rows, q->cols, Lifetime::backward);
  }
  tape.count_flops(4.0 * double(q->size()) * double(length));
  return op.out;
}

template Tensor<float> attention(Tensor<float>, Tensor<float>, Tensor<float>,
                                 const AttentionOptions&);
template Tensor<double> attention(Tensor<double>, Tensor<double>, Tensor<double>,
                                  const AttentionOptions&);

}  // namespace depthscope::autodiff
