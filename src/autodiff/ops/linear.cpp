#include "autodiff/ops/narrow_linear.hpp"
#include "autodiff/ops/product_input.hpp"
#include "autodiff/ops/shapes.hpp"

namespace depthscope::autodiff {
namespace {

template <class T>
struct Linear : Op<T> {
  using Op<T>::in, Op<T>::out, Op<T>::input_format;
  Tensor<T> x = nullptr;    // the first input, in the products' format
  bool transposed = false;  // the weight is stored [out, in], and not [in, out]
  int64_t parts = 1;        // of a row, which the kernel sees as rows

  int64_t inputs() const { return x->cols / parts; }
  int64_t outputs() const { return out->cols / parts; }

  // The weight as a matrix [in, out], or with `flipped` [out, in], from the column `first` on.
  kernels::Operand<T> weight_from(int64_t first, bool flipped) const {
    const bool by_rows = flipped != transposed;
    return {by_rows ? in[1]->row(first) : in[1]->data + first, in[1]->cols, by_rows};
  }

  // With few rows each, workers would spend their time fetching a large weight, every one all of
  // it. They then split its columns instead, at the price of barriers.
  bool local(const Worker<T>& w) const override {
    const bool few_rows = out->rows < 64 * w.count || w.shape.chunks() < w.count;
    return w.count == 1 || parts > 1 || !few_rows || in[1]->size() < 256 * 256;
  }
  bool accumulates() const override { return true; }
  bool saves_anything() const override { return false; }
  double product_flops() const override {
    return 2.0 * double(out->rows * parts) * double(in[1]->size());
  }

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

  void multiply(const Worker<T>& w, kernels::Product<T> product) const {
    product.lookahead = &w.next_ops;
    w.kernels.product(product, w.workspace);
  }

  void forward(const Worker<T>& w, bool /*for_backward*/) override {
    const Tensor<T> bias = in[2];
    const auto [rows, cols] = share(w, outputs());
    multiply(w, {rows.size() * parts,
                 cols.size(),
                 inputs(),
                 {x->row(rows.begin), inputs()},
                 weight_from(cols.begin, false),
                 out->row(rows.begin) + cols.begin,
                 outputs(),
                 bias != nullptr ? bias->data + cols.begin : nullptr,
                 false,
                 nullptr,
                 input_format,
                 true});
  }

  // dx = dy·weightᵀ
  void backward(const Worker<T>& w, const typename Op<T>::Sinks& sinks) override {
    if (sinks[0].data == nullptr) return;
    const auto [rows, cols] = share(w, inputs());
    multiply(w, {rows.size() * parts,
                 cols.size(),
                 outputs(),
                 {out->grad_row(rows.begin), outputs()},
                 weight_from(cols.begin, true),
                 sinks[0].data + rows.begin * x->cols + cols.begin,
                 inputs(),
                 nullptr,
                 sinks[0].accumulate,
                 nullptr,
                 input_format,
                 true});
  }

  // d weight = xᵀ·dy, or dyᵀ·x if it is transposed; d bias = Σ dy
  void backward_parameters(const Worker<T>& w, const typename Op<T>::Sinks& sinks) override {
    const Tensor<T> weight = in[1], bias = in[2];
    const Range own = weight->owned;
    const T *left = x->data, *right = out->grad;
    if (transposed) std::swap(left, right);
    multiply(w, {own.size(),
                 weight->cols,
                 out->rows * parts,
                 {left + own.begin, weight->rows, true},
                 {right, weight->cols},
                 sinks[1].data + own.begin * weight->cols,
                 weight->cols,
                 nullptr,
                 false,
                 nullptr,
                 input_format});
    if (bias != nullptr && !bias->owned.empty()) {
      w.kernels.column_sums(out->rows, out->cols, out->grad, out->cols, sinks[2].data);
    }
  }
};

template <class T>
Tensor<T> record_linear(Tensor<T> x, Tensor<T> weight, Tensor<T> bias, bool transposed,
                        int64_t parts = 1) {
  Tape<T>& tape = *x->tape;
  const Tensor<T> input = in_product_format(x);
  tape.save_for_parameters(input);
  auto& op = tape.template record<Linear<T>>({x, weight, bias},
                                             parts * (transposed ? weight->rows : weight->cols));
  op.parts = parts;
  tape.count_flops(op.product_flops());
  op.x = input;
  op.transposed = transposed;
  op.input_format = op.out->format = input->format;
  return op.out;
}

}  // namespace

template <class T>
Tensor<T> linear(Tensor<T> x, Tensor<T> weight, Optional<T> bias) {
  expect_alike("linear", x);
  expect_parameter("linear", weight, x->cols, weight->cols);
  expect_parameter("linear", bias, 1, weight->cols);
  return record_linear(x, weight, bias, false);
}

template <class T>
Tensor<T> linear_by_parts(Tensor<T> x, Tensor<T> weight) {
  expect_alike("linear_by_parts", x);
  expect_parameter("linear_by_parts", weight, weight->rows, weight->cols);
  expect_divides("linear_by_parts", weight->rows, x->cols);
  const int64_t parts = x->cols / weight->rows;
  if (!NarrowLinear<T>::suits(weight)) return record_linear<T>(x, weight, nullptr, false, parts);
  Tape<T>& tape = *x->tape;
  tape.save(x);
  auto& op = tape.template record<NarrowLinear<T>>({x, weight}, parts * weight->cols);
  op.transposed_gradient = tape.buffer(weight->cols, weight->rows, Lifetime::backward);
  tape.count_flops(op.product_flops());
  return op.out;
}

template <class T>
Tensor<T> linear_transposed(Tensor<T> x, Tensor<T> weight) {
  expect_alike("linear_transposed", x);
  expect_parameter("linear_transposed", weight, weight->rows, x->cols);
  return record_linear<T>(x, weight, nullptr, true);
}

template Tensor<float> linear_by_parts(Tensor<float>, Tensor<float>);
template Tensor<double> linear_by_parts(Tensor<double>, Tensor<double>);
template Tensor<float> linear_transposed(Tensor<float>, Tensor<float>);
template Tensor<double> linear_transposed(Tensor<double>, Tensor<double>);
template Tensor<float> linear(Tensor<float>, Tensor<float>, Tensor<float>);
template Tensor<double> linear(Tensor<double>, Tensor<double>, Tensor<double>);

}  // namespace depthscope::autodiff
