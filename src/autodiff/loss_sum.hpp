// The value of a chain: the weighted sum of its stages' losses.
#pragma once

#include <cmath>
#include <numeric>
#include <vector>

#include "autodiff/stage.hpp"

namespace depthscope::autodiff {

// Sums a loss [rows, 1] chunk by chunk, so that its bits do not depend on the number of workers.
template <class T>
class LossSum {
 public:
  explicit LossSum(const Rows& rows) : rows_(rows), chunk_sums_(rows.chunks()) {}

  static bool has_loss(const Stage<T>& stage) { return stage.loss_ != nullptr; }

  void add_own_chunks(const Worker<T>& worker, const Stage<T>& stage) {
    for (int64_t c = worker.chunks.begin; c < worker.chunks.end; ++c) {
      const Range rows = rows_.chunk(c);
      chunk_sums_[c] =
          std::accumulate(stage.loss_->row(rows.begin), stage.loss_->row(rows.end), 0.0);
    }
  }

  // A barrier must come between add_own_chunks() and this call.
  double total(const Stage<T>& stage) const {
    return stage.loss_weight_ * std::accumulate(chunk_sums_.begin(), chunk_sums_.end(), 0.0);
  }

  // Starts the backward pass: the derivative of the total by each row's loss is the weight. It is
  // stored times 2^scale_exponent.
  static void seed_gradient(const Worker<T>& worker, const Stage<T>& stage, int scale_exponent) {
    Tensor<T> loss = stage.loss_;
    if (loss == nullptr || !loss->differentiable) return;
    std::fill(loss->grad_row(worker.rows.begin), loss->grad_row(worker.rows.end),
              T(std::ldexp(stage.loss_weight_, scale_exponent)));
    loss->exponent = -scale_exponent;
    loss->has_grad = true;
  }

 private:
  Rows rows_;
  std::vector<double> chunk_sums_;
};

}  // namespace depthscope::autodiff
