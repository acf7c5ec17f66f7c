// A head and its loss for a large vocabulary. Each worker takes its own tokens through every slice
// of the classes. Only the weights' gradient, a sum over all tokens, is shared out by class.
#pragma once

#include <Eigen/Core>
#include <cmath>

#include "autodiff/ops/shapes.hpp"

namespace depthscope::autodiff {

template <class T>
struct SlicedCrossEntropy : Op<T> {
  using Op<T>::in, Op<T>::out, Op<T>::input_format;
  SlicedHead<T> head{};
  Tensor<T> x = nullptr;       // the first input, as product_input() gives it
  Tensor<T> logits = nullptr;  // [rows, slice]; in the backward pass, their gradient
  Tensor<T> weights = nullptr, d_weights = nullptr;  // of one slice, if they are streamed
  Tensor<T> mixture = nullptr;                       // [rows, width]
  Tensor<T> plain_loss = nullptr, max_logit = nullptr;
  // For each row, Z = sum·exp(shift) is the denominator of its softmax.
  Tensor<T> shift = nullptr, sum = nullptr;

  bool local(const Worker<T>& /*worker*/) const override { return false; }

  Range slice_from(int64_t first) const {
    return {first, std::min(first + head.slice, head.classes)};
  }
  double log_z(int64_t row) const { return shift->data[row] + std::log(double(sum->data[row])); }

  void multiply(const Worker<T>& w, kernels::Product<T> product, bool by_weights) const {
    product.format = input_format;
    product.rounds_b = by_weights;
    w.kernels.product(product, w.workspace);
  }

  // Returns the slice's weights as [width, classes], with the worker's logits made from them.
  kernels::Operand<T> make_logits(const Worker<T>& w, Range classes) const {
    const Tensor<T> weight = in[1], bias = in[2];
    kernels::Operand<T> part{weight->data, weight->cols, head.transposed};
    if (head.streamed) {
      w.barrier();
      head.source->read_classes(w, classes, weights->data);
      w.barrier();
      part = {weights->data, head.transposed ? x->cols : classes.size(), head.transposed};
    } else {
      part.data += classes.begin * (head.transposed ? x->cols : 1);
    }
    multiply(w,
             {w.rows.size(),
              classes.size(),
              x->cols,
              {x->row(w.rows.begin), x->cols},
              part,
              logits->row(w.rows.begin),
              logits->cols,
              bias != nullptr ? bias->data + classes.begin : nullptr},
             true);
    return part;
  }

  // mixture = logits·weightsᵀ, for the worker's rows. Each slice is summed by itself: in one chain
  // over all classes, the many small probabilities would be rounded away.
  void mix_weights(const Worker<T>& w, kernels::Operand<T> part, int64_t classes) const {
    part.transposed = !part.transposed;
    multiply(w,
             {w.rows.size(),
              mixture->cols,
              classes,
              {logits->row(w.rows.begin), logits->cols},
              part,
              mixture->row(w.rows.begin),
              mixture->cols},
             true);
  }

  // Rounds the logits as a product's output, and applies any soft cap.
  void finish_logits(const Worker<T>& w, int64_t n, T* values, T* derivatives) const {
    w.kernels.round_in_place(input_format, n, values);
    if (head.softcap == 0) return;
    w.kernels.combine(n, T(1 / head.softcap), values, 0, nullptr, values);
    w.kernels.activate(ActivationFunction::tanh, n, values, values, derivatives);
    w.kernels.combine(n, T(head.softcap), values, 0, nullptr, values);
    w.kernels.round_in_place(input_format, n, values);
  }

  // Meanwhile `out` holds the target's logit. Leaves the slice's own softmax in the workspace, and
  // returns the factor that makes it exp(logits − shift).
  double add_slice_to_row(const Worker<T>& w, Range classes, int64_t row) const {
    T* const values = logits->row(row);
    finish_logits(w, classes.size(), values, nullptr);
    const int64_t target = head.targets[row];
    if (target >= classes.begin && target < classes.end) {
      out->data[row] = values[target - classes.begin];
    }
    const T top =
        Eigen::Map<const Eigen::Array<T, Eigen::Dynamic, 1>>(values, classes.size()).maxCoeff();
    const double log_sum =
        w.kernels.softmax_loss(classes.size(), values, 0, w.workspace) + values[0];
    const bool is_first = classes.begin == 0;
    const T before = is_first ? top : shift->data[row];
    const double now = shift->data[row] = std::max(before, top);
    sum->data[row] =
        T((is_first ? 0 : sum->data[row] * std::exp(before - now)) + std::exp(log_sum - now));
    return std::exp(log_sum - now);
  }

  virtual void add_slice(const Worker<T>& w, Range classes, bool /*for_backward*/) const {
    make_logits(w, classes);
    for (int64_t row = w.rows.begin; row < w.rows.end; ++row) add_slice_to_row(w, classes, row);
  }

  void forward(const Worker<T>& w, bool for_backward) override {
    if (in[1]->readers > 1 || (in[2] != nullptr && in[2]->readers > 1)) {
      throw std::invalid_argument("sliced_cross_entropy: another op reads its parameters");
    }
    for (int64_t first = 0; first < head.classes; first += head.slice) {
      add_slice(w, slice_from(first), for_backward);
    }
    for (int64_t row = w.rows.begin; row < w.rows.end; ++row) {
      const int32_t target = head.targets[row];
      if (target >= head.classes) {
        throw std::invalid_argument("sliced_cross_entropy: no class " + std::to_string(target));
      }
      const double log_sum = log_z(row), loss = target < 0 ? 0 : log_sum - out->data[row];
      max_logit->data[row] = std::isnan(log_sum) ? T(log_sum) : shift->data[row];
      plain_loss->data[row] = T(loss);
      out->data[row] = T(target < 0 ? 0 : loss + head.z_weight * log_sum * log_sum);
    }
  }

  // d logits = d loss·((1 + 2·z_weight·log Z)·probabilities − one-hot)
  void differentiate_row(const Worker<T>& w, Range classes, int64_t row) const {
    T* const values = logits->row(row);
    const int64_t target = head.targets[row], n = classes.size();
    if (target < 0) return std::fill(values, values + n, T(0));
    T *const probabilities = w.workspace, *const cap_derivatives = w.workspace + head.slice;
    finish_logits(w, n, values, cap_derivatives);
    const double log_sum = w.kernels.softmax_loss(n, values, 0, probabilities) + values[0];
    const double factor = (1 + 2 * head.z_weight * log_z(row)) * std::exp(log_sum - log_z(row));
    w.kernels.combine(n, T(factor * out->grad[row]), probabilities, 0, nullptr, values);
    if (target >= classes.begin && target < classes.end) {
      values[target - classes.begin] -= out->grad[row];
    }
    if (head.softcap > 0) w.kernels.multiply(n, values, cap_derivatives, values);
    w.kernels.round_in_place(input_format, n, values);
  }

  void clear_streamed_gradient(const Worker<T>& w) const {
    const Range values = w.share(in[1]->size()), squares = w.share(head.classes + out->rows);
    std::fill(in[1]->grad + values.begin, in[1]->grad + values.end, T(0));
    std::fill(head.squares + squares.begin, head.squares + squares.end, 0.0);
  }

  void keep_streamed_gradient(const Worker<T>& w, int64_t index, T* gradient) const {
    const int64_t width = in[0]->cols;
    w.kernels.round_in_place(input_format, width, gradient);
    const auto held = std::ranges::lower_bound(head.held, index);
    const bool is_held = head.transposed && held != head.held.end() && *held == index;
    if (is_held) std::copy_n(gradient, width, in[1]->grad_row(held - head.held.begin()));
    head.squares[index] =
        is_held ? 0 : std::ldexp(w.kernels.sum_squares(width, gradient), 2 * out->exponent);
  }

  // d weight = xᵀ·d logits, or its transpose; d bias = Σ d logits
  void differentiate_weights(const Worker<T>& w, Range classes) const {
    const Tensor<T> weight = in[1], bias = in[2];
    const Range mine = w.share(classes.size());
    const int64_t first = classes.begin + mine.begin;
    const T* const d_logits = logits->data + mine.begin;
    if (bias != nullptr) {
      w.kernels.column_sums(x->rows, mine.size(), d_logits, logits->cols, bias->grad + first);
    }
    if (!head.transposed && !head.streamed) {
      return multiply(w,
                      {x->cols,
                       mine.size(),
                       x->rows,
                       {x->data, x->cols, true},
                       {d_logits, logits->cols},
                       weight->grad + first,
                       weight->cols},
                      false);
    }
    T* const by_class = head.streamed ? d_weights->row(mine.begin) : weight->grad_row(first);
    multiply(w,
             {mine.size(),
              x->cols,
              x->rows,
              {d_logits, logits->cols, true},
              {x->data, x->cols},
              by_class,
              x->cols},
             false);
    for (int64_t i = 0; head.streamed && i < mine.size(); ++i) {
      keep_streamed_gradient(w, first + i, by_class + i * x->cols);
    }
  }

  // This makes the parameters' gradients too, since it alone has the logits.
  void backward(const Worker<T>& w, const typename Op<T>::Sinks& sinks) override {
    const int64_t width = in[0]->cols;
    if (head.streamed) clear_streamed_gradient(w);
    for (int64_t first = 0; first < head.classes; first += head.slice) {
      const Range classes = slice_from(first);
      const kernels::Operand<T> part = make_logits(w, classes);
      for (int64_t row = w.rows.begin; row < w.rows.end; ++row) differentiate_row(w, classes, row);
      if (sinks[0].data != nullptr) {
        mix_weights(w, part, classes.size());
        T* const dx = sinks[0].data + w.rows.begin * width;
        w.kernels.combine(w.rows.size() * width, 1, mixture->row(w.rows.begin), 1,
                          first > 0 ? dx : nullptr, dx);
      }
      w.barrier();
      differentiate_weights(w, classes);
      w.barrier();
    }
  }
};

}  // namespace depthscope::autodiff
