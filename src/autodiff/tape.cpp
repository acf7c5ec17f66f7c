#include "autodiff/tape.hpp"

#include <cmath>
#include <stdexcept>

#include "autodiff/op_lookahead.hpp"

namespace depthscope::autodiff {
namespace {

template <class T>
Range own_rows(const Worker<T>& worker, Tensor<T> x) {
  return x->is_parameter ? x->owned : worker.rows;
}

template <class T>
void round_own_rows(const Worker<T>& worker, NumberFormat format, Tensor<T> x, T* values) {
  const Range rows = own_rows(worker, x);
  worker.kernels.round_in_place(format, rows.size() * x->cols, values + rows.begin * x->cols);
}

// Of a value with a row for each token, or with some rows for each group, as attention has.
template <class T>
Range own_elements(const Worker<T>& worker, Tensor<T> x) {
  const Range rows = x->rows == worker.shape.count()
                         ? worker.rows
                         : worker.share_of_groups(x->rows / worker.shape.groups);
  return {rows.begin * x->cols, rows.end * x->cols};
}

// That of the term which the op adds to the gradient of its input x. It is in 16 bits if any of
// these three is, since `full` is the least and a tape has one 16-bit format.
template <class T>
NumberFormat term_format(const Op<T>& op, Tensor<T> x) {
  return std::max({op.input_format, op.out->format, x->format});
}

// x's gradient += more × 2^exponent, at the larger of the two exponents.
template <class T>
void add_gradient(const Worker<T>& worker, Tensor<T> x, Tensor<T> more, int exponent) {
  int common = std::max(exponent, x->exponent);
  // Zeros, as a closed gate gives them, must not set a scale that flushes the other term away.
  if (std::abs(exponent - x->exponent) > 64) {
    const T* leading = exponent == common ? more->data : x->grad;
    worker.barrier();
    if (std::all_of(leading, leading + x->size(), [](T value) { return value == 0; })) {
      common = std::min(exponent, x->exponent);
    }
    worker.barrier();
  }
  const auto factor = [&](int own) { return std::ldexp(T(1), std::min(own - common, 0)); };
  const Range rows = own_rows(worker, x);
  T* const sum = x->grad_row(rows.begin);
  worker.kernels.combine(rows.size() * x->cols, factor(x->exponent), sum, factor(exponent),
                         more->row(rows.begin), sum);
  round_own_rows(worker, x->format, x, x->grad);
  x->exponent = common;
}

}  // namespace

template <class T>
Tape<T>::Tape(Rows shape, Formats formats) : shape_(shape), formats_(formats) {
  if (is_16_bit(formats.activations) && formats.activations != formats.products) {
    throw std::invalid_argument("16-bit activations need products in the same format");
  }
  if (is_16_bit(formats.products) && !std::is_same_v<T, float>) {
    throw std::invalid_argument("16-bit formats need a tape of floats");
  }
}

template <class T>
void Tape<T>::clear() {
  pages_used_ = 0;
  next_ = page_end_ = nullptr;
  values_.clear();
  parameters_.clear();
  ops_.clear();
  is_laid_out_ = false;
  keeps_products_ = false;
  first_observer_ = SIZE_MAX;
  slabs_ = 0;
  flops_ = overhead_ = effort_correction_ = 0;
}

template <class T>
void Tape<T>::rewind() {
  for (Tensor<T> x : values_) {
    x->has_grad = false;
    x->exponent = 0;
  }
}

template <class T>
void Tape<T>::open_page() {
  if (pages_used_ == pages_.size()) pages_.push_back(std::make_unique<Page>());
  next_ = pages_[pages_used_++]->data();
  page_end_ = next_ + kPage;
}

template <class T>
void* Tape<T>::room(size_t bytes) {
  constexpr size_t kAlign = alignof(std::max_align_t);
  bytes = (bytes + kAlign - 1) / kAlign * kAlign;
  if (size_t(page_end_ - next_) < bytes) [[unlikely]]
    open_page();
  return std::exchange(next_, next_ + bytes);
}

template <class T>
Tensor<T> Tape<T>::buffer(int64_t rows, int64_t cols, Lifetime lifetime) {
  if (rows < 1 || cols < 1) throw std::invalid_argument("a tensor needs a row and a column");
  if (lifetime == Lifetime::saved && is_observing()) lifetime = Lifetime::forward;
  return values_.emplace_back(
      make<Value<T>>(this, static_cast<int>(values_.size()), rows, cols, lifetime));
}

template <class T>
Tensor<T> Tape<T>::parameter(T* data, int64_t rows, int64_t cols) {
  Tensor<T> p = buffer(rows, cols, data != nullptr ? Lifetime::external : Lifetime::forward);
  p->data = data;
  p->differentiable = p->is_parameter = true;
  p->format = formats_.activations;
  p->first_slab = std::exchange(slabs_, slabs_ + p->slabs());
  return parameters_.emplace_back(p);
}

template <class T>
Tensor<T> Tape<T>::constant(const T* data, int64_t cols) {
  Tensor<T> x = buffer(shape_.count(), cols, Lifetime::external);
  x->data = const_cast<T*>(data);  // no op writes to an input
  return x;
}

template <class T>
Tensor<T> Tape<T>::variable(T* data, T* grad, int64_t cols) {
  Tensor<T> x = constant(data, cols);
  x->grad = grad;
  x->differentiable = x->external_grad = true;
  x->format = formats_.activations;
  return x;
}

template <class T>
void Tape<T>::append(Op<T>& op, const std::array<Tensor<T>, Op<T>::kMaxInputs>& inputs,
                     int64_t cols) {
  op.in = inputs;
  op.out = buffer(shape_.count(), cols, Lifetime::forward);
  op.out->format = inputs[0] != nullptr ? inputs[0]->format : NumberFormat::full;
  for (int i = 0; i < Op<T>::kMaxInputs; ++i) {
    Tensor<T> x = inputs[i];
    if (x != nullptr) op.out->format = promoted(op.out->format, x->format);
    if (x == nullptr || !x->differentiable || is_observing()) continue;
    op.out->differentiable = true;
    ++x->readers;
    op.spare[i] = buffer(x->rows, x->cols, Lifetime::external);  // place() decides
  }
  ops_.push_back(&op);
}

template <class T>
double Tape<T>::effort() const {
  constexpr double kPerOp = 3e4, kPerElement = 35;  // of an op's output
  double effort = flops_ + overhead_ + effort_correction_;
  for (const Op<T>* op : ops_) effort += kPerOp + kPerElement * double(op->out->size());
  return effort;
}

template <class T>
void Tape<T>::encode_saved(const Worker<T>& worker) const {
  if (!is_16_bit(formats_.products)) return;
  for (Tensor<T> x : values_) {
    if (x->encoded == nullptr) continue;
    const Range own = own_elements(worker, x);
    worker.kernels.encode(x->format, own.size(), x->data + own.begin, x->encoded + own.begin);
  }
}

template <class T>
void Tape<T>::decode_saved(const Worker<T>& worker) const {
  if (!is_16_bit(formats_.products)) return;
  for (Tensor<T> x : values_) {
    if (x->encoded == nullptr) continue;
    const Range own = own_elements(worker, x);
    worker.kernels.decode(x->format, own.size(), x->encoded + own.begin, x->data + own.begin);
  }
}

template <class T>
void Tape<T>::share_parameters(const Worker<T>& worker) {
  // A gradient costs a multiply-add for each element, and the reading of its two operands.
  const auto cost = [](Tensor<T> p) {
    return p->size() + (p->rows == 1 ? 16 : 24) * (p->rows + p->cols);
  };
  int64_t total = 0, before = 0;
  for (Tensor<T> p : parameters_) total += cost(p);
  const Range mine = worker.share(total);
  // Two workers that share a matrix each pack all of one operand. So the line of costs begins
  // between a block's two large matrices, and its middle then falls between two small ones.
  const size_t count = parameters_.size();
  size_t first = 0;
  for (size_t i = 0; i < count; ++i) first = 4 * cost(parameters_[i]) > total ? i : first;
  for (size_t i = 0; i < count; ++i) {
    const Tensor<T> p = parameters_[(first + i) % count];
    // The slab boundary nearest to a point of the costs laid end to end.
    const auto boundary = [&](int64_t point) -> int64_t {
      if (point <= before) return 0;
      if (point >= before + cost(p)) return p->rows;
      const double row = double(point - before) / double(cost(p)) * double(p->rows);
      return std::min<int64_t>(std::llround(row / kSlabRows) * kSlabRows, p->rows);
    };
    p->owned = {boundary(mine.begin), boundary(mine.end)};
    before += cost(p);
  }
}

template <class T>
void Tape<T>::forward(const Worker<T>& worker, bool for_backward) {
  run_forward(worker, for_backward, false);
}

template <class T>
void Tape<T>::recompute(const Worker<T>& worker) {
  run_forward(worker, true, true);
}

template <class T>
std::span<Op<T>* const> Tape<T>::ops_to_recompute() const {
  const auto last = ops_.rend() - std::min(first_observer_, ops_.size());
  const auto last_needed = std::find_if(last, ops_.rend(), [](const Op<T>* op) {
    return op->saves_anything() || op->out->lifetime == Lifetime::saved;
  });
  return {ops_.begin(), last_needed.base()};
}

template <class T>
void Tape<T>::run_forward(const Worker<T>& worker, bool for_backward, bool again) {
  const OpLookahead<T> ahead(worker, ops_, values_, footprint_);
  bool after_barrier = false;
  const size_t count = again ? ops_to_recompute().size() : ops_.size();
  for (size_t i = 0; i < count; ++i) {
    Op<T>* const op = ops_[i];
    const bool observes = i >= first_observer_;
    if (again && op->is_kept) continue;
    const bool local = op->local(worker);
    ahead.before_forward(i);
    if (!local && !after_barrier) worker.barrier();
    op->forward(worker, for_backward && !observes);
    if (!local) worker.barrier();
    const bool rounds = is_16_bit(op->out->format) && !op->is_exact() && !observes;
    if (rounds) round_own_rows(worker, op->out->format, op->out, op->out->data);
    after_barrier = !local && !rounds;
  }
}

template <class T>
void Tape<T>::propagate(const Worker<T>& worker, Op<T>& op, bool parameters) {
  if (!op.out->has_grad || !op.out->differentiable) return;
  const int exponent = op.out->exponent;
  typename Op<T>::Sinks sinks;
  for (int i = 0; i < Op<T>::kMaxInputs; ++i) {
    Tensor<T> x = op.in[i];
    if (x == nullptr || !x->differentiable || x->is_parameter != parameters) continue;
    if (!x->has_grad) {
      sinks[i] = {x->grad, false};
      x->has_grad = true;
      x->exponent = exponent;
    } else if (!parameters && op.accumulates() && x->exponent == exponent &&
               !is_16_bit(term_format(op, x))) {
      sinks[i] = {x->grad, true};
    } else {
      sinks[i] = {op.spare[i]->data, false};
    }
  }
  if (parameters) {
    op.backward_parameters(worker, sinks);
  } else {
    const bool local = op.local(worker);
    if (!local) worker.barrier();
    op.backward(worker, sinks);
    if (!local) worker.barrier();
  }
  for (int i = 0; i < Op<T>::kMaxInputs; ++i) {
    Tensor<T> x = op.in[i];
    if (sinks[i].data == nullptr) continue;
    round_own_rows(worker, term_format(op, x), x, sinks[i].data);
    if (sinks[i].data != x->grad) add_gradient(worker, x, op.spare[i], exponent);
  }
}

template <class T>
void Tape<T>::backward(const Worker<T>& worker) {
  const OpLookahead<T> ahead(worker, ops_, values_, footprint_);
  for (size_t i = ops_.size(); i-- > 0;) {
    ahead.before_backward(i);
    propagate(worker, *ops_[i], false);
  }
  worker.next_ops.clear();
}

template <class T>
void Tape<T>::backward_parameters(const Worker<T>& worker) {
  const OpLookahead<T> ahead(worker, ops_, values_, footprint_);
  for (size_t i = ops_.size(); i-- > 0;) {
    ahead.before_parameters(i);
    propagate(worker, *ops_[i], true);
  }
  for (Tensor<T> p : parameters_) {
    if (!p->has_grad) std::fill(p->grad_row(p->owned.begin), p->grad_row(p->owned.end), T(0));
  }
}

template class Tape<float>;
template class Tape<double>;

}  // namespace depthscope::autodiff
