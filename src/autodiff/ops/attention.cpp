#include "autodiff/ops/product_input.hpp"
#include "autodiff/ops/shapes.hpp"

namespace depthscope::autodiff {
namespace {

// The buffers of both kinds of attention have a row for each group and head. Of those that are only
// working space, a worker uses the row of its first head, which stays in the cache.
template <class T>
struct Attention : Op<T> {
  using Op<T>::out;
  using Sinks = typename Op<T>::Sinks;
  AttentionOptions options;
  std::array<Tensor<T>, 3> qkv{};        // as product_input() gives them
  std::array<Tensor<T>, 3> discarded{};  // for inputs that want no gradient
  Tensor<T> sink_weights = nullptr, d_sinks = nullptr;

  bool local(const Worker<T>& w) const override { return w.whole_groups; }
  // As if every query saw every key.
  double flops() const { return 4.0 * double(out->size()) * double(out->tape->shape().group_size); }
  // That of the tiles that are not wholly hidden, with their softmax.
  double effort() const {
    const int64_t length = out->tape->shape().group_size;
    const int64_t seen = std::min(options.window > 0 ? options.window : length,
                                  options.causal ? length / 2 : length);
    const double keys = double(std::min(seen + kernels::kTileKeys / 2, length));
    return keys * (5 * double(out->size()) + 25 * double(out->rows * options.heads));
  }
  int64_t first_head(const Worker<T>& w) const { return w.share_of_groups(options.heads).begin; }

  // visit(index of group and head, offset of its first element, head)
  template <class Visit>
  void for_heads(const Worker<T>& w, const Visit& visit) const {
    const int64_t size = out->cols / options.heads, length = w.shape.group_size;
    const Range mine = w.share_of_groups(options.heads);
    for (int64_t i = mine.begin; i < mine.end; ++i) {
      const int64_t group = i / options.heads,
                    at = group * length * out->cols + i % options.heads * size;
      kernels::Head<T> head{length,
                            w.shape.length(group, options.key_lengths),
                            size,
                            out->cols,
                            options.causal,
                            qkv[0]->data + at,
                            qkv[1]->data + at,
                            qkv[2]->data + at,
                            nullptr,
                            options.scale,
                            options.window,
                            options.softcap,
                            nullptr,
                            out->format};
      if (const Tensor<T> sinks = this->in[3]) {
        head.sink = sinks->data[i % options.heads];
        w.kernels.round_in_place(sinks->format, 1, &head.sink);
        head.sink_weights = sink_weights->row(i);
      }
      visit(i, at, head);
    }
  }

  kernels::HeadSummary* summary(const Worker<T>& w, int64_t i) const {
    if (options.summaries == nullptr) return nullptr;
    options.summaries[i].queries = w.shape.length(i / options.heads, options.query_lengths);
    return options.summaries + i;
  }

  kernels::HeadGradient<T> gradient(const Sinks& sinks, int64_t head, int64_t at,
                                    T* d_logits) const {
    const auto sink = [&](int i) {
      return (sinks[i].data != nullptr ? sinks[i].data : discarded[i]->data) + at;
    };
    T* const d_sink = d_sinks != nullptr ? &(d_sinks->data[head] = 0) : nullptr;
    return {out->grad + at, sink(0), sink(1), sink(2), d_logits, d_sink};
  }

  void backward_parameters(const Worker<T>& w, const Sinks& sinks) override {
    if (this->in[3] == nullptr || this->in[3]->owned.empty()) return;
    w.kernels.column_sums(w.shape.groups, options.heads, d_sinks->data, options.heads,
                          sinks[3].data);
  }
};

template <class T>
struct SavedAttention : Attention<T> {
  using Op<T>::out;
  Tensor<T> probabilities = nullptr, d_logits = nullptr, cap_derivatives = nullptr;

  void make_buffers(Tape<T>& tape, int64_t heads) {
    const int64_t length = tape.shape().group_size, square = length * kernels::padded_row(length);
    probabilities = tape.buffer(heads, square, Lifetime::saved);
    probabilities->format = tape.formats().products;
    d_logits = tape.buffer(heads, square, Lifetime::backward);
    if (this->options.softcap > 0) cap_derivatives = tape.buffer(heads, square, Lifetime::saved);
  }

  kernels::Head<T> in_row(kernels::Head<T> head, int64_t row) const {
    head.probabilities = probabilities->row(row);
    if (cap_derivatives != nullptr) head.cap_derivatives = cap_derivatives->row(row);
    return head;
  }

  void forward(const Worker<T>& w, bool for_backward) override {
    this->for_heads(w, [&](int64_t i, int64_t at, const kernels::Head<T>& head) {
      w.kernels.attend(in_row(head, for_backward ? i : this->first_head(w)), out->data + at,
                       this->summary(w, i), w.workspace);
    });
  }

  void backward(const Worker<T>& w, const typename Op<T>::Sinks& sinks) override {
    this->for_heads(w, [&](int64_t i, int64_t at, const kernels::Head<T>& head) {
      w.kernels.attend_gradient(in_row(head, i),
                                this->gradient(sinks, i, at, d_logits->row(this->first_head(w))),
                                w.workspace);
    });
  }
};

template <class T>
struct TiledAttention : Attention<T> {
  using Op<T>::out;
  Tensor<T> softmax = nullptr, scratch = nullptr;
  Tensor<T> unrounded = nullptr;  // a copy of an output that the tape rounds

  void make_buffers(Tape<T>& tape, int64_t heads) {
    const int64_t length = tape.shape().group_size, size = out->cols / this->options.heads;
    softmax = tape.buffer(heads, 2 * kernels::padded_row(length), Lifetime::saved);
    scratch = tape.buffer(heads, kernels::tile_scratch(length, size), Lifetime::forward);
    if (is_16_bit(out->format)) {
      unrounded = tape.buffer(out->rows, out->cols, Lifetime::saved);
    } else {
      tape.save(out);
    }
    this->kept_with_output = {softmax, unrounded, this->sink_weights};
  }
  double product_flops() const override { return this->effort(); }

  kernels::HeadTiles<T> tiles(const Worker<T>& w, int64_t i) const {
    return {softmax->row(i), softmax->row(i) + softmax->cols / 2,
            scratch->row(this->first_head(w))};
  }

  void forward(const Worker<T>& w, bool /*for_backward*/) override {
    this->for_heads(w, [&](int64_t i, int64_t at, const kernels::Head<T>& head) {
      w.kernels.attend_in_tiles(head, tiles(w, i), out->data + at, this->summary(w, i),
                                w.workspace);
      for (int64_t row = 0; unrounded != nullptr && row < head.queries; ++row) {
        std::copy_n(out->row(row) + at, head.size, unrounded->row(row) + at);
      }
    });
  }

  void backward(const Worker<T>& w, const typename Op<T>::Sinks& sinks) override {
    const T* const result = (unrounded != nullptr ? unrounded : out)->data;
    this->for_heads(w, [&](int64_t i, int64_t at, const kernels::Head<T>& head) {
      w.kernels.attend_in_tiles_gradient(head, tiles(w, i), result + at,
                                         this->gradient(sinks, i, at, nullptr), w.workspace);
    });
  }
};

template <class Kind, class T>
Tensor<T> record_attention(Tensor<T> q, Tensor<T> k, Tensor<T> v, const AttentionOptions& options,
                           Tensor<T> sinks) {
  Tape<T>& tape = *q->tape;
  const std::array qkv{product_input(q), product_input(k), product_input(v)};
  Kind& op = tape.template record<Kind>({q, k, v, sinks}, q->cols);
  op.qkv = qkv;
  op.options = options;
  op.input_format = op.out->format = tape.formats().products;
  const int64_t heads = tape.shape().groups * options.heads;
  if (sinks != nullptr) {
    op.sink_weights =
        tape.buffer(heads, kernels::padded_row(tape.shape().group_size), Lifetime::saved);
    op.d_sinks = tape.buffer(heads, 1, Lifetime::backward);
  }
  op.make_buffers(tape, heads);
  for (int i = 0; i < 3; ++i) {
    if (!op.in[i]->differentiable)
      op.discarded[i] = tape.buffer(q->rows, q->cols, Lifetime::backward);
  }
  tape.count_flops(op.flops());
  tape.correct_effort(op.effort() - op.flops());
  return op.out;
}

}  // namespace

template <class T>
Tensor<T> attention(Tensor<T> q, Tensor<T> k, Tensor<T> v, const AttentionOptions& options,
                    Optional<T> sinks) {
  expect_parameter("attention", sinks, 1, options.heads);
  Tape<T>& tape = expect_alike("attention", q, k, v);
  expect_divides("attention", options.heads, q->cols);
  if (options.window > 0 && (!options.causal || options.key_lengths != nullptr)) {
    throw std::invalid_argument("attention: a window needs causal attention without padding");
  }
  // The probabilities of a large head are made again in tiles, and not saved. The choice depends on
  // the shape alone, since it changes the last digits.
  const bool in_tiles = tape.shape().group_size > kernels::kMostSavedTokens ||
                        q->cols / options.heads > kernels::kMostSavedFeatures;
  return in_tiles ? record_attention<TiledAttention<T>>(q, k, v, options, sinks)
                  : record_attention<SavedAttention<T>>(q, k, v, options, sinks);
}

template Tensor<float> attention(Tensor<float>, Tensor<float>, Tensor<float>,
                                 const AttentionOptions&, Tensor<float>);
template Tensor<double> attention(Tensor<double>, Tensor<double>, Tensor<double>,
                                  const AttentionOptions&, Tensor<double>);

}  // namespace depthscope::autodiff
