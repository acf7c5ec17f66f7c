// A streamed head that makes its logits once, where SlicedCrossEntropy makes them twice.
//
// Let E [rows, classes] be exp(logits − shift), and a = d loss/sum, so that d logits = a·E −
// one-hot. The forward pass adds up E·weightᵀ, which gives dx. It keeps the logits of the held
// classes, among which are all targets. Of the other classes only the squared norm of the gradient
// is wanted, and
//   ‖(a·E)ᵀ·x‖² = Σ over rows s, t of a_s·a_t·(E·Eᵀ)_st·(x·xᵀ)_st,
// so it adds up E·Eᵀ too. Both sums are rescaled whenever a row's shift rises.
#pragma once

#include "autodiff/ops/sliced_head.hpp"

namespace depthscope::autodiff {

template <class T>
struct SinglePassHead : SlicedCrossEntropy<T> {
  using Base = SlicedCrossEntropy<T>;
  using Base::in, Base::out, Base::head, Base::logits, Base::shift;
  static constexpr int64_t kBand = 128;

  Tensor<T> mean_weights = nullptr, target_weights = nullptr;  // [rows, width]
  Tensor<T> held_logits = nullptr;                             // [rows, most held classes]
  Tensor<T> pairs = nullptr, input_pairs = nullptr;  // E·Eᵀ and x·xᵀ, up to the diagonal
  Tensor<T> factors = nullptr;  // [rows, 1]: what rescales the sums; in the backward pass, a

  // E·Eᵀ takes half of 2·rows²·classes FLOPs, and spares twice 2·rows·width·classes. In 16
  // bits, the logits' gradient has to exist to be rounded.
  static bool pays(Tensor<T> x, Tensor<T> bias, const SlicedHead<T>& head) {
    return head.streamed && !is_16_bit(x->format) && head.softcap == 0 && bias == nullptr &&
           x->rows <= 3 * x->cols;
  }

  void make_buffers(Tape<T>& tape) {
    const int64_t rows = out->rows, width = in[0]->cols;
    mean_weights = tape.buffer(rows, width, Lifetime::saved);
    target_weights = tape.buffer(rows, width, Lifetime::saved);
    held_logits = tape.buffer(rows, 2 * rows, Lifetime::saved);
    pairs = tape.buffer(rows, rows, Lifetime::saved);
    input_pairs = tape.buffer(rows, rows, Lifetime::backward);
    factors = tape.buffer(rows, 1, Lifetime::forward);
    this->d_weights = tape.buffer(2 * rows, width, Lifetime::backward);
  }

  // visit(columns) for the worker's bands of a lower triangle. They are dealt out to and fro, since
  // they grow shorter.
  template <class Visit>
  void for_bands(const Worker<T>& w, const Visit& visit) const {
    for (int64_t band = 0; band * kBand < out->rows; ++band) {
      const int64_t turn = band % (2 * w.count);
      if (std::min(turn, 2 * w.count - 1 - turn) != w.index) continue;
      visit(Range{band * kBand, std::min((band + 1) * kBand, out->rows)});
    }
  }

  // A band of to = (to or 0) + m·mᵀ, from the first `depth` columns of m.
  static void multiply_pairs(const Worker<T>& w, Tensor<T> m, int64_t depth, Range band,
                             Tensor<T> to, bool accumulate) {
    const T* const first = m->row(band.begin);
    w.kernels.product({m->rows - band.begin,
                       band.size(),
                       depth,
                       {first, m->cols},
                       {first, m->cols, true},
                       to->row(band.begin) + band.begin,
                       to->cols,
                       nullptr,
                       accumulate},
                      w.workspace);
  }

  void add_slice(const Worker<T>& w, Range classes, bool for_backward) const override {
    if (!for_backward) return Base::add_slice(w, classes, false);
    const kernels::Operand<T> part = this->make_logits(w, classes);
    const int64_t width = in[0]->cols;
    const auto place = [&](int64_t index) {
      return std::ranges::lower_bound(head.held, index) - head.held.begin();
    };
    const Range held{place(classes.begin), place(classes.end)};
    const bool is_later = classes.begin > 0;
    for (int64_t row = w.rows.begin; row < w.rows.end; ++row) {
      T* const values = logits->row(row);
      for (int64_t i = held.begin; i < held.end; ++i)
        held_logits->row(row)[i] = values[head.held[i] - classes.begin];
      const T before = shift->data[row];
      w.kernels.combine(classes.size(), T(this->add_slice_to_row(w, classes, row)), w.workspace, 0,
                        nullptr, values);
      factors->data[row] = is_later ? std::exp(before - shift->data[row]) : 0;
      const int64_t target = head.targets[row] - classes.begin;
      for (int64_t j = 0; target >= 0 && target < classes.size() && j < width; ++j) {
        target_weights->row(row)[j] =
            part.data[part.transposed ? target * part.stride + j : j * part.stride + target];
      }
    }
    this->mix_weights(w, part, classes.size());
    for (int64_t row = w.rows.begin; row < w.rows.end; ++row) {
      T* const mean = mean_weights->row(row);
      w.kernels.combine(width, 1, this->mixture->row(row), factors->data[row],
                        is_later ? mean : nullptr, mean);
      for (int64_t i = held.begin; i < held.end; ++i)
        logits->row(row)[head.held[i] - classes.begin] = 0;
    }
    w.barrier();
    for_bands(w, [&](Range band) {
      for (int64_t row = band.begin; is_later && row < out->rows; ++row) {
        T* const sums = pairs->row(row) + band.begin;
        w.kernels.multiply(band.size(), sums, factors->data + band.begin, sums);
        w.kernels.combine(band.size(), factors->data[row], sums, 0, nullptr, sums);
      }
      multiply_pairs(w, logits, classes.size(), band, pairs, is_later);
    });
  }

  // Sets the row's factor a and its dx, and turns its held logits into their gradient.
  void differentiate_held(const Worker<T>& w, int64_t row, T* dx) const {
    const int64_t target = head.targets[row], width = in[0]->cols;
    if (target >= 0 && !std::ranges::binary_search(head.held, target)) {
      throw std::invalid_argument("sliced_cross_entropy: a target is not among the held classes");
    }
    const T d_loss = target < 0 ? 0 : out->grad[row];
    const double a = d_loss * (1 + 2 * head.z_weight * this->log_z(row)) / this->sum->data[row];
    factors->data[row] = T(a);
    for (int64_t i = 0; i < std::ssize(head.held); ++i) {
      T& logit = held_logits->row(row)[i];
      logit = T(a * std::exp(logit - shift->data[row]) - (head.held[i] == target ? d_loss : 0));
    }
    if (dx == nullptr) return;
    w.kernels.combine(width, T(a), mean_weights->row(row), -d_loss,
                      target < 0 ? nullptr : target_weights->row(row), dx + row * width);
  }

  void backward(const Worker<T>& w, const typename Op<T>::Sinks& sinks) override {
    const Tensor<T> x = in[0];
    this->clear_streamed_gradient(w);
    for (int64_t row = w.rows.begin; row < w.rows.end; ++row)
      differentiate_held(w, row, sinks[0].data);
    w.barrier();
    const Range mine = w.share(std::ssize(head.held));
    w.kernels.product({mine.size(),
                       x->cols,
                       x->rows,
                       {held_logits->data + mine.begin, held_logits->cols, true},
                       {x->data, x->cols},
                       this->d_weights->row(mine.begin),
                       x->cols},
                      w.workspace);
    for (int64_t i = mine.begin; i < mine.end; ++i)
      this->keep_streamed_gradient(w, head.held[i], this->d_weights->row(i));
    const double unscale = std::ldexp(1.0, 2 * out->exponent);
    for_bands(w, [&](Range band) {
      multiply_pairs(w, x, x->cols, band, input_pairs, false);
      for (int64_t s = band.begin; s < out->rows; ++s) {
        for (int64_t t = band.begin; t < std::min(band.end, s + 1); ++t) {
          head.squares[head.classes + t] += (s == t ? 1.0 : 2.0) * unscale * factors->data[s] *
                                            factors->data[t] * pairs->row(s)[t] *
                                            input_pairs->row(s)[t];
        }
      }
    });
  }
};

}  // namespace depthscope::autodiff
