#include "autodiff/ops/shapes.hpp"

namespace depthscope::autodiff {
namespace {

template <class T>
struct Linear : Op<T> {
  using Op<T>::in, Op<T>::out;
  bool transposed = false;  // the weight is stored [out, in], and not [in, out]

  // The weight as a matrix [in, out], or with `flipped` [out, in], from the column `first` on.
  kernels::Operand<T> weight_from(int64_t first, bool flipped) const {
    const bool by_rows = flipped != transposed;
    return {by_rows ? in[1]->row(first) : in[1]->data + first, in[1]->cols, by_rows};
  }

  // With few rows each, workers would spend their time fetching a large weight, every one all of
  // it. They then split its columns instead, at the price of barriers.
  bool local(const Worker<T>& w) const override {
    const bool few_rows = out->rows < 64 * w.count || w.shape.chunks() < w.count;
    return w.count == 1 || !few_rows || in[1]->size() < 256 * 256;
  }
  bool accumulates() const override { return true; }
  bool saves_anything() const override { return false; }
  double product_flops() const override { return 2.0 * double(out->rows) * double(in[1]->size()); }

  // The worker's rows and columns of a result [rows, cols].
  std::pair<Range, Range> share(const Worker<T>& w, int64_t cols) const {
    if (local(w)) return {w.rows, {0, cols}};
    constexpr int64_t kPanel = 64;
    const int64_t panels = (cols + kPanel - 1) / kPanel;
    int64_t across = std::min<int64_t>(panels, w.count);
    while (w.count % across != 0) --across;
    const Range mine = part_of(panels, w.index % across, across);
    return {part_of(out->rows, w.index / across, w.count / across),
            {mine.begin * kPanel, std::min(mine.end * kPanel, cols)}};
  }

  void forward(const Worker<T>& w, bool /*for_backward*/) override {
    const auto [x, weight, bias, unused] = in;
    const auto [rows, cols] = share(w, out->cols);
    w.kernels.product({rows.size(),
                       cols.size(),
                       x->cols,
                       {x->row(rows.begin), x->cols},
                       weight_from(cols.begin, false),
                       out->row(rows.begin) + cols.begin,
                       out->cols,
                       bias != nullptr ? bias->data + cols.begin : nullptr,
                       false,
                       &w.lookahead},
                      w.workspace);
  }

  // dx = dy·weightᵀ
  void backward(const Worker<T>& w, const typename Op<T>::Sinks& sinks) override {
    if (sinks[0].data == nullptr) return;
    const int64_t width = in[0]->cols;
    const auto [rows, cols] = share(w, width);
    w.kernels.product({rows.size(),
                       cols.size(),
                       out->cols,
                       {out->grad_row(rows.begin), out->cols},
                       weight_from(cols.begin, true),
                       sinks[0].data + rows.begin * width + cols.begin,
                       width,
                       nullptr,
                       sinks[0].accumulate,
                       &w.lookahead},
                      w.workspace);
  }

  // d weight = xᵀ·dy, or dyᵀ·x if it is transposed; d bias = Σ dy
  void backward_parameters(const Worker<T>& w, const typename Op<T>::Sinks& sinks) override {
    const auto [x, weight, bias, unused] = in;
    const Range own = weight->owned;
    const T *left = x->data, *right = out->grad;
    if (transposed) std::swap(left, right);
    w.kernels.product({own.size(),
                       weight->cols,
                       out->rows,
                       {left + own.begin, weight->rows, true},
                       {right, weight->cols},
                       sinks[1].data + own.begin * weight->cols,
                       weight->cols,
                       nullptr,
                       false,
                       &w.lookahead},
                      w.workspace);
    if (bias != nullptr && !bias->owned.empty()) {
      w.kernels.column_sums(out->rows, out->cols, out->grad, out->cols, sinks[2].data);
    }
  }
};

}  // namespace

template <class T>
Tensor<T> linear(Tensor<T> x, Tensor<T> weight, Optional<T> bias) {
  Tape<T>& tape = expect_alike("linear", x);
  expect_parameter("linear", weight, x->cols, weight->cols);
  expect_parameter("linear", bias, 1, weight->cols);
  tape.save(x);
  tape.count_flops(2.0 * double(x->rows) * double(weight->size()));
  return tape.template record<Linear<T>>({x, weight, bias}, weight->cols).out;
}

template <class T>
Tensor<T> linear_transposed(Tensor<T> x, Tensor<T> weight) {
  Tape<T>& tape = expect_alike("linear_transposed", x);
  expect_parameter("linear_transposed", weight, weight->rows, x->cols);
  tape.save(x);
  tape.count_flops(2.0 * double(x->rows) * double(weight->size()));
  auto& op = tape.template record<Linear<T>>({x, weight}, weight->rows);
  op.transposed = true;
  return op.out;
}

template Tensor<float> linear_transposed(Tensor<float>, Tensor<float>);
template Tensor<double> linear_transposed(Tensor<double>, Tensor<double>);
template Tensor<float> linear(Tensor<float>, Tensor<float>, Tensor<float>);
template Tensor<double> linear(Tensor<double>, Tensor<double>, Tensor<double>);

}  // namespace depthscope::autodiff
