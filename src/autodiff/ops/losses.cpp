#include "autodiff/ops/shapes.hpp"

namespace depthscope::autodiff {
namespace {

template <class T>
struct CrossEntropy : Op<T> {
  using Op<T>::in, Op<T>::out;
  const int32_t* targets = nullptr;
  Tensor<T> probabilities = nullptr;
  double z_weight = 0;
  Tensor<T> plain_loss = nullptr, log_z = nullptr;  // [rows, 1]; null without a z-loss

  void forward(const Worker<T>& w, bool /*for_backward*/) override {
    for (int64_t row = w.rows.begin; row < w.rows.end; ++row) {
      const int32_t target = targets[row];
      if (target >= in[0]->cols) {
        throw std::invalid_argument("cross_entropy: no class " + std::to_string(target));
      }
      const T* const logits = in[0]->row(row);
      const double loss =
          target < 0 ? 0
                     : w.kernels.softmax_loss(in[0]->cols, logits, target, probabilities->row(row));
      out->data[row] = T(loss);
      if (log_z == nullptr) continue;
      const double log_sum = target < 0 ? 0 : loss + logits[target];
      plain_loss->data[row] = T(loss);
      log_z->data[row] = T(log_sum);
      out->data[row] = T(loss + z_weight * log_sum * log_sum);
    }
  }

  // d logits = d loss·((1 + 2·z_weight·log Z)·probabilities − one-hot)
  void backward(const Worker<T>& w, const typename Op<T>::Sinks& sinks) override {
    const int64_t classes = in[0]->cols;
    for (int64_t row = w.rows.begin; row < w.rows.end; ++row) {
      T* const to = sinks[0].data + row * classes;
      if (targets[row] < 0) {
        std::fill_n(to, classes, T(0));
        continue;
      }
      const double factor = log_z != nullptr ? 1 + 2 * z_weight * log_z->data[row] : 1;
      w.kernels.combine(classes, T(factor * out->grad[row]), probabilities->row(row), 0, nullptr,
                        to);
      to[targets[row]] -= out->grad[row];
    }
  }
};

template <class T>
CrossEntropy<T>& record_cross_entropy(Tensor<T> logits, const int32_t* targets) {
  Tape<T>& tape = expect_alike("cross_entropy", logits);
  auto& op = tape.template record<CrossEntropy<T>>({logits}, 1);
  op.out->format = NumberFormat::full;
  op.targets = targets;
  op.probabilities = tape.buffer(logits->rows, logits->cols, Lifetime::saved);
  return op;
}

template <class T>
struct RowSquares : Op<T> {
  using Op<T>::in, Op<T>::out;

  void forward(const Worker<T>& w, bool /*for_backward*/) override {
    for (int64_t row = w.rows.begin; row < w.rows.end; ++row) {
      out->data[row] = T(w.kernels.sum_squares(in[0]->cols, in[0]->row(row)));
    }
  }

  void backward(const Worker<T>& w, const typename Op<T>::Sinks& sinks) override {
    for (int64_t row = w.rows.begin; row < w.rows.end; ++row) {
      w.kernels.combine(in[0]->cols, 2 * out->grad[row], in[0]->row(row), 0, nullptr,
                        sinks[0].data + row * in[0]->cols);
    }
  }
};

}  // namespace

template <class T>
Tensor<T> cross_entropy(Tensor<T> logits, const int32_t* targets) {
  return record_cross_entropy(logits, targets).out;
}

template <class T>
PenalisedLoss<T> cross_entropy_with_z_loss(Tensor<T> logits, const int32_t* targets,
                                           double weight) {
  CrossEntropy<T>& op = record_cross_entropy(logits, targets);
  op.z_weight = weight;
  op.plain_loss = logits->tape->buffer(logits->rows, 1, Lifetime::forward);
  op.log_z = logits->tape->buffer(logits->rows, 1, Lifetime::saved);
  return {op.out, op.plain_loss};
}

template <class T>
Tensor<T> squared_error(Tensor<T> x, Tensor<T> target) {
  Tape<T>& tape = expect_alike("squared_error", x, target);
  Tensor<T> error = sum<T>({1, x, -1, target});
  tape.save(error);
  const Tensor<T> out = tape.template record<RowSquares<T>>({error}, 1).out;
  out->format = NumberFormat::full;
  return out;
}

template Tensor<float> cross_entropy(Tensor<float>, const int32_t*);
template Tensor<double> cross_entropy(Tensor<double>, const int32_t*);
template PenalisedLoss<float> cross_entropy_with_z_loss(Tensor<float>, const int32_t*, double);
template PenalisedLoss<double> cross_entropy_with_z_loss(Tensor<double>, const int32_t*, double);
template Tensor<float> squared_error(Tensor<float>, Tensor<float>);
template Tensor<double> squared_error(Tensor<double>, Tensor<double>);

}  // namespace depthscope::autodiff
