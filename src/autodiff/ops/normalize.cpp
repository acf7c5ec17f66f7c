#include "autodiff/ops/shapes.hpp"

namespace depthscope::autodiff {
namespace {

// Inputs: x, y, gain, bias. The kernels see each part of a row as a row.
template <class T>
struct Normalize : Op<T> {
  using Op<T>::in, Op<T>::out;
  NormKind kind{};
  T a = 1, b = 0, eps = 0;
  int64_t parts = 1;
  Tensor<T> normalized = nullptr, rstd = nullptr, length = nullptr;
  Tensor<T> chunk_sums = nullptr;  // [chunks, d gain and d bias]
  // [chunks, gain and bias], if they are read in 16 bits. A worker fills the row of its first
  // chunk.
  Tensor<T> rounded = nullptr;

  int64_t width() const { return out->cols / parts; }
  static T* row_or_null(Tensor<T> x, int64_t row) { return x != nullptr ? x->row(row) : nullptr; }

  // An input in 16 bits is saved in place of `normalized`, which the backward pass makes again.
  bool saves_input() const { return normalized->lifetime == Lifetime::backward; }
  bool has_parameters() const { return in[2] != nullptr || in[3] != nullptr; }

  bool accumulates() const override { return true; }

  // Input 2 or 3 as it is read, or null.
  const T* parameter(const Worker<T>& w, int i) const {
    if (in[i] == nullptr || rounded == nullptr) return row_or_null(in[i], 0);
    T* const copy = rounded->row(w.chunks.begin) + (i - 2) * width();
    w.kernels.round(in[i]->format, width(), in[i]->data, copy);
    return copy;
  }

  void forward(const Worker<T>& w, bool for_backward) override {
    if (w.rows.empty()) return;
    const int64_t first = w.rows.begin;
    w.kernels.normalize(
        {kind, w.rows.size() * parts, width(), eps, a, b, in[0]->row(first),
         row_or_null(in[1], first), parameter(w, 2), parameter(w, 3), out->row(first),
         for_backward && !saves_input() && normalized != out ? normalized->row(first) : nullptr,
         rstd->row(first), length->row(first)});
  }

  void backward(const Worker<T>& w, const typename Op<T>::Sinks& sinks) override {
    if (w.rows.empty()) return;
    const T* const gain = parameter(w, 2);
    for (int64_t chunk = w.chunks.begin; chunk < w.chunks.end; ++chunk) {
      const Range rows = w.shape.chunk(chunk);
      if (saves_input()) {
        w.kernels.normalize({kind, rows.size() * parts, width(), eps, 1, 0, in[0]->row(rows.begin),
                             nullptr, nullptr, nullptr, normalized->row(rows.begin), nullptr,
                             rstd->row(rows.begin), length->row(rows.begin)});
      }
      const auto sink = [&](int i) {
        return sinks[i].data != nullptr ? sinks[i].data + rows.begin * out->cols : nullptr;
      };
      T* const sums = has_parameters() ? chunk_sums->row(chunk) : nullptr;
      w.kernels.normalize_gradient({kind, rows.size() * parts, width(), eps, a, b,
                                    out->grad_row(rows.begin), gain, normalized->row(rows.begin),
                                    rstd->row(rows.begin), length->row(rows.begin), sink(0),
                                    sink(1), sums, has_parameters() ? sums + width() : nullptr,
                                    sinks[0].accumulate, sinks[1].accumulate});
    }
  }

  void backward_parameters(const Worker<T>& w, const typename Op<T>::Sinks& sinks) override {
    for (int i = 2; i < 4; ++i) {
      if (in[i] == nullptr || in[i]->owned.empty()) continue;
      w.kernels.column_sums(chunk_sums->rows, width(), chunk_sums->data + (i - 2) * width(),
                            chunk_sums->cols, sinks[i].data);
    }
  }
};

}  // namespace

template <class T>
Normalized<T> normalize(NormKind kind, const Terms<T>& terms, Optional<T> gain, Optional<T> bias,
                        double eps, int64_t parts) {
  Tape<T>& tape = expect_alike("normalize", terms.x, terms.y);
  const int64_t rows = terms.x->rows, cols = terms.x->cols;
  expect_divides("normalize", parts, cols);
  expect_parameter("normalize", gain, 1, cols / parts);
  expect_parameter("normalize", bias, 1, cols / parts);
  const bool in_16_bits =
      is_16_bit(terms.y != nullptr ? promoted(terms.x->format, terms.y->format) : terms.x->format);
  if (in_16_bits && (terms.y != nullptr || terms.a != 1)) {
    // Fusing the sum would skip its rounding.
    return normalize<T>(kind, {1, sum(terms)}, gain, bias, eps, parts);
  }
  if (in_16_bits) tape.save(terms.x);
  auto& op = tape.template record<Normalize<T>>({terms.x, terms.y, gain, bias}, cols);
  op.kind = kind;
  op.a = T(terms.a);
  op.b = T(terms.b);
  op.eps = T(eps);
  op.parts = parts;
  op.out->format = tape.formats().activations;
  if (op.has_parameters() || in_16_bits || is_16_bit(op.out->format)) {
    op.normalized = tape.buffer(rows, cols, in_16_bits ? Lifetime::backward : Lifetime::saved);
  } else {
    tape.save(op.normalized = op.out);
  }
  op.rstd = tape.buffer(rows, parts, Lifetime::saved);
  op.length = tape.buffer(rows, parts, Lifetime::saved);
  op.chunk_sums = tape.buffer(tape.shape().chunks(), 2 * op.width(), Lifetime::backward);
  if (is_16_bit(op.out->format)) {
    op.rounded = tape.buffer(tape.shape().chunks(), 2 * op.width(), Lifetime::forward);
  }
  return {op.out, op.length};
}

template Normalized<float> normalize(NormKind, const Terms<float>&, Tensor<float>, Tensor<float>,
                                     double, int64_t);
template Normalized<double> normalize(NormKind, const Terms<double>&, Tensor<double>,
                                      Tensor<double>, double, int64_t);

}  // namespace depthscope::autodiff
