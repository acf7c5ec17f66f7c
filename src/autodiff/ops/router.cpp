// The choice of experts, and the losses that act on it.
#include <cmath>
#include <numeric>

#include "autodiff/experts.hpp"
#include "autodiff/ops/shapes.hpp"

namespace depthscope::autodiff {
namespace {

constexpr double kLeastScoreSum = 1e-20;  // sigmoid scores may all underflow

// Inputs: scores, bias.
template <class T>
struct Route : Op<T> {
  using Op<T>::in, Op<T>::out;
  Routing<T> routing;

  // What a token's chosen scores are divided by.
  T divisor(int64_t row) const {
    if (!routing.options.renormalises) return 1;
    T sum = 0;
    for (int64_t i = row * out->cols; i < (row + 1) * out->cols; ++i)
      sum += in[0]->row(row)[routing.chosen()[i]];
    return sum + T(kLeastScoreSum);
  }

  // A counting sort, which is stable.
  void sort(const Rows& shape) const {
    int32_t *const loads = routing.loads(), *const first = routing.first_slot();
    const int32_t* const chosen = routing.chosen();
    std::fill_n(loads, routing.experts(), 0);
    for (int64_t i = 0; i < routing.slots(); ++i) routing.slot_of()[i] = loads[chosen[i]]++;
    first[0] = 0;
    std::partial_sum(loads, loads + routing.experts(), first + 1);
    for (int64_t i = 0; i < routing.slots(); ++i) {
      routing.slot_of()[i] += first[chosen[i]];
      if (shape.is_padding(i / out->cols, routing.options.lengths)) --loads[chosen[i]];
    }
  }

  void forward(const Worker<T>& w, bool /*for_backward*/) override {
    w.kernels.top_k(
        {w.rows.size(), in[0]->cols, out->cols, in[0]->row(w.rows.begin),
         in[1] != nullptr ? in[1]->data : nullptr, routing.chosen() + w.rows.begin * out->cols},
        w.workspace);
    for (int64_t row = w.rows.begin; row < w.rows.end; ++row) {
      const int32_t* const chosen = routing.chosen() + row * out->cols;
      const T sum = divisor(row);
      for (int64_t i = 0; i < out->cols; ++i) out->row(row)[i] = in[0]->row(row)[chosen[i]] / sum;
    }
    w.barrier();
    if (w.index == 0) sort(w.shape);
    w.barrier();
  }

  // With w = s/Σs: ds = (dw − Σ w·dw)/Σs
  void backward(const Worker<T>& w, const typename Op<T>::Sinks& sinks) override {
    if (sinks[0].data == nullptr) return;
    for (int64_t row = w.rows.begin; row < w.rows.end; ++row) {
      const T *const weights = out->row(row), *const d = out->grad_row(row), sum = divisor(row);
      const T along = routing.options.renormalises
                          ? std::inner_product(weights, weights + out->cols, d, T(0))
                          : 0;
      T* const d_scores = sinks[0].data + row * routing.experts();
      std::fill_n(d_scores, routing.experts(), T(0));
      for (int64_t i = 0; i < out->cols; ++i)
        d_scores[routing.chosen()[row * out->cols + i]] = (d[i] - along) / sum;
    }
  }

  void backward_parameters(const Worker<T>& /*w*/, const typename Op<T>::Sinks& sinks) override {
    if (in[1] == nullptr) return;
    in[1]->exponent = 0;  // so that the counts of micro-batches and of loops add up as they are
    if (in[1]->owned.empty()) return;
    const std::span<const int32_t> loads(routing.loads(), routing.experts());
    const int64_t total = std::accumulate(loads.begin(), loads.end(), int64_t{0});
    for (int64_t i = 0; i < routing.experts(); ++i)
      sinks[1].data[i] = T(routing.experts() * loads[i] - total);
  }
};

template <class T>
struct BalanceLoss : Op<T> {
  using Op<T>::in, Op<T>::out;
  Routing<T> routing;

  // visit(row, factor, mean load, Σ scores). The loss is the factor times the mean of the loads,
  // weighted by the scores.
  template <class Visit>
  void for_own_rows(const Worker<T>& w, const Visit& visit) const {
    const int64_t experts = routing.experts();
    const double total = std::accumulate(routing.loads(), routing.loads() + experts, 0.0);
    for (int64_t row = w.rows.begin; row < w.rows.end; ++row) {
      const T* const scores = in[0]->row(row);
      const int32_t* const loads = routing.loads();
      T sum = T(kLeastScoreSum), weighted = 0;
      for (int64_t i = 0; i < experts; ++i) {
        sum += scores[i];
        weighted += scores[i] * T(loads[i]);
      }
      const bool counts = !w.shape.is_padding(row, routing.options.lengths);
      visit(row, counts ? double(experts) / total : 0, weighted / sum, sum);
    }
  }

  void forward(const Worker<T>& w, bool /*for_backward*/) override {
    for_own_rows(w, [&](int64_t row, double factor, T mean_load, T /*sum*/) {
      out->data[row] = T(factor * mean_load);
    });
  }

  void backward(const Worker<T>& w, const typename Op<T>::Sinks& sinks) override {
    for_own_rows(w, [&](int64_t row, double factor, T mean_load, T sum) {
      const T scale = T(out->grad[row] * factor / sum);
      const int64_t experts = routing.experts();
      const int32_t* const loads = routing.loads();
      T* const d_scores = sinks[0].data + row * experts;
#pragma omp simd
      for (int64_t i = 0; i < experts; ++i) d_scores[i] = scale * (T(loads[i]) - mean_load);
    });
  }
};

template <class T>
struct SquaredLogSum : Op<T> {
  using Op<T>::in, Op<T>::out;
  const int32_t* lengths = nullptr;
  Tensor<T> derivative = nullptr;  // 2·log(Σ exp)·softmax

  void forward(const Worker<T>& w, bool /*for_backward*/) override {
    const int64_t cols = in[0]->cols;
    for (int64_t row = w.rows.begin; row < w.rows.end; ++row) {
      T* const d = derivative->row(row);
      double log_sum = w.kernels.softmax_loss(cols, in[0]->row(row), 0, d) + in[0]->row(row)[0];
      if (w.shape.is_padding(row, lengths)) log_sum = 0;
      out->data[row] = T(log_sum * log_sum);
      w.kernels.combine(cols, T(2 * log_sum), d, 0, nullptr, d);
    }
  }

  void backward(const Worker<T>& w, const typename Op<T>::Sinks& sinks) override {
    for (int64_t row = w.rows.begin; row < w.rows.end; ++row) {
      w.kernels.combine(in[0]->cols, out->grad[row], derivative->row(row), 0, nullptr,
                        sinks[0].data + row * in[0]->cols);
    }
  }
};

}  // namespace

template <class T>
Routing<T> route(Tensor<T> scores, Optional<T> bias, const RouterOptions& options) {
  Tape<T>& tape = expect_alike("route", scores);
  expect_parameter("route", bias, 1, scores->cols);
  if (options.top_k < 1 || options.top_k > scores->cols || scores->cols > kernels::kWorkspace) {
    throw std::invalid_argument("route: cannot choose " + std::to_string(options.top_k) + " of " +
                                std::to_string(scores->cols) + " experts");
  }
  tape.save(scores);
  auto& op = tape.template record<Route<T>>({scores, bias}, options.top_k);
  op.out->format = NumberFormat::full;
  if (bias != nullptr) bias->format = NumberFormat::full;
  tape.save(op.out);
  const int64_t entries = 2 * op.out->size() + 2 * scores->cols + 1;
  return op.routing = {options, scores, op.out, tape.buffer(1, entries, Lifetime::saved)};
}

template <class T>
Tensor<T> balance_loss(const Routing<T>& routing) {
  auto& op = routing.scores->tape->template record<BalanceLoss<T>>({routing.scores}, 1);
  op.routing = routing;
  op.out->format = NumberFormat::full;
  return op.out;
}

template <class T>
Tensor<T> squared_log_sum(Tensor<T> logits, const int32_t* lengths) {
  Tape<T>& tape = expect_alike("squared_log_sum", logits);
  auto& op = tape.template record<SquaredLogSum<T>>({logits}, 1);
  op.lengths = lengths;
  op.derivative = tape.buffer(logits->rows, logits->cols, Lifetime::saved);
  op.out->format = NumberFormat::full;
  return op.out;
}

template Routing<float> route(Tensor<float>, Tensor<float>, const RouterOptions&);
template Routing<double> route(Tensor<double>, Tensor<double>, const RouterOptions&);
template Tensor<float> balance_loss(const Routing<float>&);
template Tensor<double> balance_loss(const Routing<double>&);
template Tensor<float> squared_log_sum(Tensor<float>, const int32_t*);
template Tensor<double> squared_log_sum(Tensor<double>, const int32_t*);

}  // namespace depthscope::autodiff
