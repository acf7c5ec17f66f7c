// Where a tape's values lie in memory.
#include "autodiff/tape.hpp"

namespace depthscope::autodiff {
namespace {

template <class T>
int64_t stored_bytes(Tensor<T> x) {
  return whole_lines(x->size() * (is_16_bit(x->format) ? sizeof(uint16_t) : sizeof(T)));
}

}  // namespace

// Lets an input that only this op reads lie where the op's output does, or likewise its gradient.
template <class T>
void Tape<T>::share_memory(Op<T>& op) {
  for (int i = 0; i < Op<T>::kMaxInputs; ++i) {
    const Tensor<T> x = op.in[i];
    if (op.spare[i] == nullptr || x->is_parameter || x->readers > 1 || x->external_grad) continue;
    const bool in_place = i == 0 && x->is_temporary && op.works_in_place();
    if (in_place && x->lifetime == Lifetime::forward && !x->can_be_remade) {
      aliases_.push_back({&x->data, &op.out->data});
      x->shares_data = true;
    }
    // Whether a gradient is passed on depends on a coefficient, so its room stays in the footprint.
    x->shares_grad = in_place && op.out->is_temporary;
    if (x->shares_grad || (!x->is_temporary && op.passes_gradient_to(i))) {
      aliases_.push_back({&x->grad, &op.out->grad});
    }
  }
}

// Later ops go first, so that an alias is set after the one that it follows.
template <class T>
void Tape<T>::lay_out() {
  in_saved_.clear();
  in_scratch_.clear();
  encoded_.clear();
  aliases_.clear();
  scratch_ = nullptr;
  for (size_t index = ops_.size(); index-- > 0;) {
    Op<T>& op = *ops_[index];
    for (int i = 0; i < Op<T>::kMaxInputs; ++i) {
      if (op.spare[i] != nullptr && (op.in[i]->readers > 1 || op.in[i]->external_grad)) {
        op.spare[i]->lifetime = Lifetime::backward;
      }
    }
    if (!is_16_bit(formats_.products)) share_memory(op);
  }
  Footprint& used = footprint_ = {};
  // The gap keeps equal rows of power-of-two tensors out of the same cache sets.
  const auto take = [](int64_t& offset, int64_t bytes) {
    constexpr int64_t kGap = 5 * kCacheLine;
    return std::exchange(offset, offset + whole_lines(bytes) + kGap);
  };
  for (Tensor<T> x : values_) {
    const int64_t bytes = x->size() * sizeof(T);
    const bool is_saved = x->lifetime == Lifetime::saved && !x->is_parameter;
    if (is_saved && !is_16_bit(x->format)) {
      in_saved_.push_back({&x->data, take(used.saved, bytes)});
    } else if (x->lifetime != Lifetime::external && !x->shares_data) {
      if (is_saved) encoded_.emplace_back(x, take(used.saved, stored_bytes(x)));
      in_scratch_.push_back({&x->data, take(used.scratch, bytes)});
    }
    if (x->lifetime == Lifetime::remade) used.spared += 2 * bytes;
    if (x->differentiable && !x->external_grad && !x->shares_grad) {
      in_scratch_.push_back({&x->grad, take(used.scratch, bytes)});
    }
  }
}

template <class T>
Footprint Tape<T>::place(std::byte* saved, std::byte* scratch) {
  if (!std::exchange(is_laid_out_, true)) lay_out();
  if (scratch == nullptr) return footprint_;
  if (std::exchange(scratch_, scratch) != scratch) {
    for (const auto [address, bytes] : in_scratch_)
      *address = reinterpret_cast<T*>(scratch + bytes);
  }
  for (const auto [address, bytes] : in_saved_) *address = reinterpret_cast<T*>(saved + bytes);
  for (const auto& [x, bytes] : encoded_) x->encoded = reinterpret_cast<uint16_t*>(saved + bytes);
  for (const auto [address, source] : aliases_) *address = *source;
  return footprint_;
}

template <class T>
Products Tape<T>::keep_products(std::byte* room) {
  Products kept;
  if (room != nullptr) {
    keeps_products_ = true;
    for (Tensor<T> x : values_) x->encoded = nullptr;
  }
  const auto flops_per_value = [](const Op<T>* op) {
    return op->product_flops() / double(op->out->size());
  };
  double dearest = 0;
  for (const Op<T>* op : ops_to_recompute()) dearest = std::max(dearest, flops_per_value(op));
  for (Op<T>* op : ops_to_recompute()) {
    if (op->product_flops() == 0 || op->out->lifetime == Lifetime::external) continue;
    if (32 * flops_per_value(op) < dearest) {
      kept.cheap_flops += op->product_flops();
      continue;
    }
    op->is_kept = room != nullptr;
    for (Tensor<T> x :
         {op->out, op->kept_with_output[0], op->kept_with_output[1], op->kept_with_output[2]}) {
      if (x == nullptr) continue;
      if (op->is_kept && is_16_bit(x->format)) {
        x->encoded = reinterpret_cast<uint16_t*>(room + kept.bytes);
      } else if (op->is_kept) {
        x->data = reinterpret_cast<T*>(room + kept.bytes);
      }
      kept.bytes += stored_bytes(x);
    }
    kept.flops += op->product_flops();
  }
  return kept;
}

template Footprint Tape<float>::place(std::byte*, std::byte*);
template Footprint Tape<double>::place(std::byte*, std::byte*);
template Products Tape<float>::keep_products(std::byte*);
template Products Tape<double>::keep_products(std::byte*);

}  // namespace depthscope::autodiff
