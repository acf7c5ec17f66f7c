// Keeps the gradients that pass between stages within the range of T.
#pragma once

#include <cmath>
#include <limits>
#include <numeric>
#include <vector>

#include "autodiff/tape.hpp"

namespace depthscope::autodiff {

// The backward pass is linear, so a gradient can be multiplied by a power of two, exactly, if its
// exponent records that. This does so whenever a stream's gradient has a norm outside [2⁻¹⁶, 2¹⁶].
template <class T>
class GradientRange {
 public:
  GradientRange(const Rows& rows, int streams)
      : rows_(rows), chunk_squares_(streams * rows.chunks()) {}

  void measure_own_chunks(const Worker<T>& worker, int stream, Tensor<T> x) {
    for (int64_t c = worker.chunks.begin; c < worker.chunks.end; ++c) {
      const Range rows = rows_.chunk(c);
      chunk_squares_[stream * rows_.chunks() + c] =
          worker.kernels.sum_squares(rows.size() * x->cols, x->grad_row(rows.begin));
    }
  }

  // Brings the norm back to about 1. A barrier must come between measuring and this call.
  void rescale_own_rows(const Worker<T>& worker, int stream, Tensor<T> x) const {
    const auto first = chunk_squares_.begin() + stream * rows_.chunks();
    const double squares = std::accumulate(first, first + rows_.chunks(), 0.0);
    if (!std::isnormal(squares) || std::abs(std::ilogb(squares)) <= 32) return;
    constexpr int kMost = std::numeric_limits<T>::max_exponent - 2;  // 2^±shift must be normal
    const int shift = std::clamp(std::ilogb(squares) / 2, -kMost, kMost);
    T* const grad = x->grad_row(worker.rows.begin);
    worker.kernels.combine(worker.rows.size() * x->cols, std::ldexp(T(1), -shift), grad, 0, nullptr,
                           grad);
    x->exponent += shift;
  }

 private:
  Rows rows_;
  std::vector<double> chunk_squares_;  // [streams, chunks]
};

}  // namespace depthscope::autodiff
