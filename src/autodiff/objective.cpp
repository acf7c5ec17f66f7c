#include "autodiff/objective.hpp"

#include <cmath>
#include <stdexcept>

namespace depthscope::autodiff {
namespace {

template <class T>
ChainPlan measured_plan(const ChainShape& shape, std::span<T> weights,
                        const typename Objective<T>::Build& build, int64_t memory) {
  Stage<T> stage(shape);
  const auto cost = [&](int64_t index) {
    stage.begin(index);
    build(stage);
    for (Tensor<T> p : stage.tape().parameters()) {
      if (std::less()(p->data, weights.data()) ||
          std::greater()(p->data + p->size(), weights.data() + weights.size())) {
        throw std::invalid_argument("a parameter lies outside the objective's weights");
      }
    }
    return StageCost{stage.tape().place(nullptr, nullptr), stage.tape().flops(),
                     stage.tape().keep_products(nullptr)};
  };
  return plan_chain(shape, sizeof(T), cost, {.bytes = memory});
}

template <class T>
struct GradientSum : StageVisitor<T> {
  const typename Objective<T>::Build& record;
  const T* weights;
  T* gradient;

  GradientSum(const typename Objective<T>::Build& build, const T* all_weights, T* all_gradients)
      : record(build), weights(all_weights), gradient(all_gradients) {}

  void build(const Worker<T>& /*worker*/, Stage<T>& stage) override { record(stage); }

  // One parameter at a time, since two may point to the same weights.
  void backward_done(const Worker<T>& worker, const Stage<T>& stage) override {
    for (Tensor<T> p : stage.tape().parameters()) {
      T* const sum = gradient + (p->row(p->owned.begin) - weights);
      worker.kernels.combine(p->owned.size() * p->cols, std::ldexp(T(1), p->exponent),
                             p->grad_row(p->owned.begin), 1, sum, sum);
      worker.barrier();
    }
  }
};

}  // namespace

template <class T>
Objective<T>::Objective(const ChainShape& shape, std::span<T> weights, Build build,
                        const ObjectiveOptions& options)
    : weights_(weights),
      build_(std::move(build)),
      plan_(measured_plan(shape, weights, build_, options.memory)),
      team_(shape.rows, options.isa, options.threads),
      chain_(shape, plan_, team_.max_threads()) {}

template <class T>
double Objective<T>::run(std::span<T> gradient) {
  GradientSum<T> visitor(build_, weights_.data(), gradient.data());
  double loss = 0;
  team_.run(team_.max_threads(), nullptr, [&](const Worker<T>& worker) {
    const double value = chain_.forward(worker, visitor, !gradient.empty()).value_or(0);
    if (worker.index == 0) loss = value;
    if (!gradient.empty()) chain_.backward(worker, visitor, false);
  });
  return loss;
}

template <class T>
double Objective<T>::value() {
  return run({});
}

template <class T>
double Objective<T>::value_and_gradient(std::span<T> gradient) {
  if (gradient.size() != weights_.size()) {
    throw std::invalid_argument("the gradient must have as many elements as the weights");
  }
  std::fill(gradient.begin(), gradient.end(), T(0));
  return run(gradient);
}

template class Objective<float>;
template class Objective<double>;

double gradient_error(Objective<double>& objective, double step, int64_t stride) {
  const std::span<double> weights = objective.weights();
  std::vector<double> gradient(weights.size());
  objective.value_and_gradient(gradient);
  double largest = 0, worst = 0;
  for (const double g : gradient) largest = std::max(largest, std::abs(g));
  for (size_t i = 0; i < weights.size(); i += stride) {
    const double centre = weights[i];
    weights[i] = centre + step;
    const double above = objective.value();
    weights[i] = centre - step;
    const double below = objective.value();
    weights[i] = centre;
    const double error = std::abs((above - below) / (2 * step) - gradient[i]);
    if (!std::isfinite(error)) return std::nan("");
    worst = std::max(worst, error);
  }
  return worst / largest;
}

}  // namespace depthscope::autodiff
