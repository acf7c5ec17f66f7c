// The ops between two products would wait for memory, so the first product fetches theirs while it
// multiplies. These calls come before an op runs, and tell Worker::next_ops what follows it.
#pragma once

#include "autodiff/tape.hpp"

namespace depthscope::autodiff {

template <class T>
class OpLookahead {
 public:
  OpLookahead(const Worker<T>& worker, std::span<Op<T>* const> ops,
              std::span<const Tensor<T>> values, const Footprint& footprint)
      : worker_(worker),
        ops_(ops),
        values_(values),
        outgrows_cache_(footprint.saved + footprint.scratch > kCacheBytes) {}

  void before_forward(size_t index) const {
    if (!begins_at(index)) return;
    for (size_t i = index + 1; i < ops_.size(); ++i) {
      fetch_parameters(*ops_[i]);
      if (is_product(i)) return;
      fetch_share(ops_[i]->out, ops_[i]->out->data);
      for (Tensor<T> x : buffers_of(i)) fetch_if_saved(x);
    }
  }

  void before_backward(size_t index) const {
    if (!begins_at(index)) return;
    for (size_t i = index; i-- > 0;) {
      const Op<T>& op = *ops_[i];
      fetch_parameters(op);
      if (is_product(i)) return;
      for (Tensor<T> x : op.in) fetch_if_saved(x);
      for (Tensor<T> x : buffers_of(i)) fetch_if_saved(x);
      if (op.out->lifetime == Lifetime::remade) fetch_share(op.out, op.out->data);
      for (Tensor<T> x : op.in) {
        if (x != nullptr && !x->is_parameter && x->grad != op.out->grad) fetch_share(x, x->grad);
      }
    }
  }

  // A weight's gradient reads the rows of all workers, so most of them come from other cores.
  void before_parameters(size_t index) const {
    if (!outgrows_cache_ || !has_own_weights(ops_[index])) return;
    worker_.next_ops.clear();
    const auto next = std::find_if(ops_.rend() - index, ops_.rend(), has_own_weights);
    if (next == ops_.rend()) return;
    const Op<T>& op = **next;
    fetch(op.out->grad, {0, op.out->size()});
    fetch(op.in[0]->data, {0, op.in[0]->size()});
  }

 private:
  static constexpr int64_t kCacheBytes = 1 << 20;  // of a typical L2

  static bool has_own_weights(const Op<T>* op) {
    return op->in[1] != nullptr && op->in[1]->is_parameter && !op->in[1]->owned.empty();
  }
  bool is_product(size_t index) const { return ops_[index]->product_flops() > 0; }
  bool begins_at(size_t index) const {
    if (!outgrows_cache_ || !is_product(index)) return false;
    worker_.next_ops.clear();
    return true;
  }
  // An op makes its buffers right after its output.
  std::span<const Tensor<T>> buffers_of(size_t index) const {
    const size_t end = index + 1 < ops_.size() ? ops_[index + 1]->out->number : values_.size();
    return values_.first(end).subspan(ops_[index]->out->number + 1);
  }

  // More than a quarter of the cache would push out the product's own operands.
  void fetch(const T* values, Range elements) const {
    const int64_t bytes = elements.size() * sizeof(T);
    if (values == nullptr || bytes > kCacheBytes / 4) return;
    worker_.next_ops.add(values + elements.begin, bytes);
  }
  void fetch_share(Tensor<T> x, const T* values) const { fetch(values, worker_.share(x->size())); }
  void fetch_if_saved(Tensor<T> x) const {
    if (x != nullptr && x->lifetime == Lifetime::saved) fetch_share(x, x->data);
  }
  void fetch_parameters(const Op<T>& op) const {
    for (Tensor<T> x : op.in) {
      if (x != nullptr && x->is_parameter) fetch(x->data, {0, x->size()});
    }
  }

  const Worker<T>& worker_;
  std::span<Op<T>* const> ops_;
  std::span<const Tensor<T>> values_;
  bool outgrows_cache_;
};

}  // namespace depthscope::autodiff
