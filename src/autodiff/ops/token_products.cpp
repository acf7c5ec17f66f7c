// Products of each token's own small matrices, which may include slots of the bank.
#include <cmath>

#include "autodiff/ops/shapes.hpp"

namespace depthscope::autodiff {
namespace {

using kernels::PerToken;

// Vectors that lie together in memory, for the worker's tokens.
template <class T>
struct Part {
  int64_t first, count;  // among all the op's vectors
  PerToken<const T> values;
  PerToken<T> gradients;  // null data if none is wanted
  bool accumulate;
};

// Input 0 is the other operand, and input 1 is Vectors::x.
template <class T>
struct ReadsVectors : Op<T> {
  Vectors<T> vectors{1};
  int64_t m = 1;  // rows of the other operand

  bool saves_anything() const override { return false; }

  static PerToken<const T> values_of(const Worker<T>& w, Tensor<T> x) {
    return {x->row(w.rows.begin), x->cols};
  }
  PerToken<const T> output_gradient(const Worker<T>& w) const {
    return {this->out->grad_row(w.rows.begin), this->out->cols};
  }
  // `data` is laid out like x.
  static PerToken<T> own_rows(const Worker<T>& w, Tensor<T> x, T* data) {
    return {data != nullptr ? data + w.rows.begin * x->cols : nullptr, x->cols};
  }

  template <class Visit>
  void for_parts(const Worker<T>& w, const Sink<T>& sink, const Visit& visit) const {
    const auto [width, x, bank, slots] = vectors;
    if (!slots.empty()) {
      const int64_t start = bank->index(w.rows.begin, slots.begin) * width;
      const int64_t stride = bank->slots * width;
      visit(Part<T>{0,
                    slots.size(),
                    {bank->values + start, stride},
                    {bank->gradients + start, stride},
                    true});
    }
    if (x == nullptr) return;
    visit(Part<T>{slots.size(), x->cols / width, values_of(w, x), own_rows(w, x, sink.data),
                  sink.accumulate});
  }

  // result [m, width] = weights [m, count] · vectors
  void mix_vectors(const Worker<T>& w, PerToken<const T> weights, PerToken<T> result,
                   bool accumulate = false) const {
    for_parts(w, {}, [&](const Part<T>& part) {
      w.kernels.mix({w.rows.size(),
                     m,
                     part.count,
                     vectors.width,
                     {weights.data + part.first, weights.stride},
                     vectors.count(),
                     1,
                     part.values,
                     result,
                     accumulate || part.first > 0});
    });
  }

  // result [m, count] = queries [m, width] · vectorsᵀ
  void dot_vectors(const Worker<T>& w, PerToken<const T> queries, PerToken<T> result,
                   bool accumulate = false) const {
    for_parts(w, {}, [&](const Part<T>& part) {
      w.kernels.dots({w.rows.size(),
                      m,
                      part.count,
                      vectors.width,
                      queries,
                      part.values,
                      {result.data + part.first, result.stride},
                      vectors.count(),
                      accumulate});
    });
  }

  // d vectors = weights [m, count]ᵀ · rows [m, width]
  void differentiate_vectors(const Worker<T>& w, PerToken<const T> weights, PerToken<const T> rows,
                             const Sink<T>& sink) const {
    for_parts(w, sink, [&](const Part<T>& part) {
      if (part.gradients.data == nullptr) return;
      w.kernels.mix({w.rows.size(),
                     part.count,
                     m,
                     vectors.width,
                     {weights.data + part.first, weights.stride},
                     1,
                     vectors.count(),
                     rows,
                     part.gradients,
                     part.accumulate});
    });
  }
};

template <class T>
struct MixVectors : ReadsVectors<T> {
  using Op<T>::in, Op<T>::out;

  bool accumulates() const override { return true; }

  void forward(const Worker<T>& w, bool /*for_backward*/) override {
    this->mix_vectors(w, this->values_of(w, in[0]), this->own_rows(w, out, out->data));
  }

  void backward(const Worker<T>& w, const typename Op<T>::Sinks& sinks) override {
    if (sinks[0].data != nullptr) {
      this->dot_vectors(w, this->output_gradient(w), this->own_rows(w, in[0], sinks[0].data),
                        sinks[0].accumulate);
    }
    this->differentiate_vectors(w, this->values_of(w, in[0]), this->output_gradient(w), sinks[1]);
  }
};

template <class T>
struct DotVectors : ReadsVectors<T> {
  using Op<T>::in, Op<T>::out;

  bool accumulates() const override { return true; }

  void forward(const Worker<T>& w, bool /*for_backward*/) override {
    this->dot_vectors(w, this->values_of(w, in[0]), this->own_rows(w, out, out->data));
  }

  void backward(const Worker<T>& w, const typename Op<T>::Sinks& sinks) override {
    if (sinks[0].data != nullptr) {
      this->mix_vectors(w, this->output_gradient(w), this->own_rows(w, in[0], sinks[0].data),
                        sinks[0].accumulate);
    }
    this->differentiate_vectors(w, this->output_gradient(w), this->values_of(w, in[0]), sinks[1]);
  }
};

// For r = (s/width + eps)^−½ of a sum of squares s, ds = −r³·dr/(2·width).
template <class T>
struct InverseRms : ReadsVectors<T> {
  using Op<T>::out, ReadsVectors<T>::vectors;
  double eps = 0;

  void forward(const Worker<T>& w, bool /*for_backward*/) override {
    const auto [width, x, bank, slots] = vectors;
    for (int64_t row = w.rows.begin; row < w.rows.end; ++row) {
      for (int64_t j = 0; j < out->cols; ++j) {
        const double squares =
            j < slots.size()
                ? bank->squares[bank->index(row, slots.begin + j)]
                : w.kernels.sum_squares(width, x->row(row) + (j - slots.size()) * width);
        out->row(row)[j] = T(1 / std::sqrt(squares / double(width) + eps));
      }
    }
  }

  void backward(const Worker<T>& w, const typename Op<T>::Sinks& sinks) override {
    const auto [width, x, bank, slots] = vectors;
    const double factor = -0.5 / double(width);
    for (int64_t row = w.rows.begin; row < w.rows.end; ++row) {
      for (int64_t j = 0; j < out->cols; ++j) {
        const double r = out->row(row)[j], ds = factor * r * r * r * out->grad_row(row)[j];
        if (j < slots.size()) {
          bank->square_gradients[bank->index(row, slots.begin + j)] += ds;
        } else if (sinks[1].data != nullptr) {
          const int64_t at = row * x->cols + (j - slots.size()) * width;
          w.kernels.combine(width, T(2 * ds), x->data + at, 0, nullptr, sinks[1].data + at);
        }
      }
    }
  }
};

template <class Derived, class T>
Derived& record_reader(const char* name, Tape<T>& tape, Tensor<T> other, const Vectors<T>& vectors,
                       int64_t m, int64_t cols) {
  const auto [width, x, bank, slots] = vectors;
  const bool fits_bank =
      bank != nullptr && bank->width == width && slots.begin >= 0 && slots.end <= bank->slots;
  if (!slots.empty() && !fits_bank) {
    throw std::invalid_argument(std::string(name) + ": the bank has no such slots");
  }
  if (x != nullptr) expect_divides(name, width, x->cols);
  for (Tensor<T> operand : {other, x}) {
    if (operand != nullptr) expect_alike(name, operand).save(operand);
  }
  auto& op = tape.template record<Derived>({other, x}, cols);
  op.vectors = vectors;
  op.m = m;
  if (slots.empty()) return op;
  tape.correct_effort(22 * double(slots.size() * op.out->rows * width));  // they outgrow the cache
  // The slots are inputs too. Their products with a query stay in float32, as logits to come.
  op.out->differentiable = true;
  op.out->format = NumberFormat::full;
  return op;
}

}  // namespace

template <class T>
Tensor<T> mix(Tensor<T> weights, const Vectors<T>& vectors) {
  expect_divides("mix", vectors.count(), weights->cols);
  Tape<T>& tape = *weights->tape;
  const int64_t m = weights->cols / vectors.count();
  tape.count_flops(2.0 * double(weights->size()) * double(vectors.width));
  const Tensor<T> out =
      record_reader<MixVectors<T>>("mix", tape, weights, vectors, m, m * vectors.width).out;
  if (!vectors.slots.empty()) out->format = tape.formats().activations;
  return out;
}

template <class T>
Tensor<T> dots(Tensor<T> queries, const Vectors<T>& vectors) {
  expect_divides("dots", vectors.width, queries->cols);
  Tape<T>& tape = *queries->tape;
  const int64_t m = queries->cols / vectors.width;
  tape.count_flops(2.0 * double(queries->size()) * double(vectors.count()));
  return record_reader<DotVectors<T>>("dots", tape, queries, vectors, m, m * vectors.count()).out;
}

template <class T>
Tensor<T> inverse_rms(Tape<T>& tape, const Vectors<T>& vectors, double eps) {
  auto& op =
      record_reader<InverseRms<T>, T>("inverse_rms", tape, nullptr, vectors, 1, vectors.count());
  op.eps = eps;
  op.out->format = NumberFormat::full;
  tape.save(op.out);
  return op.out;
}

template Tensor<float> mix(Tensor<float>, const Vectors<float>&);
template Tensor<double> mix(Tensor<double>, const Vectors<double>&);
template Tensor<float> dots(Tensor<float>, const Vectors<float>&);
template Tensor<double> dots(Tensor<double>, const Vectors<double>&);
template Tensor<float> inverse_rms(Tape<float>&, const Vectors<float>&, double);
template Tensor<double> inverse_rms(Tape<double>&, const Vectors<double>&, double);

}  // namespace depthscope::autodiff
