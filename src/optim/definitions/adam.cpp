// AdamW: Adam with weight decay that does not pass through the moments.
#include <cmath>

#include "optim/optimizer.hpp"

namespace depthscope::optim {
namespace {

template <class T>
class AdamW final : public Optimizer<T> {
 public:
  explicit AdamW(const Hyperparameters& settings) : settings_(settings) {}

  int state_tensors() const override { return 2; }
  bool is_elementwise() const override { return true; }
  bool rests_without_gradient(const Update<T>& update) const override { return !update.decays(); }

  // The moments start at 0, so they are divided by 1 − beta^number.
  void begin_update(int64_t number) override {
    first_correction_ = 1 - std::pow(settings_.adam_beta1, double(number));
    root_scale_ = 1 / std::sqrt(1 - std::pow(settings_.adam_beta2, double(number)));
  }

  Change apply(const Update<T>& update) const override {
    kernels::Update<T> step = update.along_gradient();
    step.m = update.state[0];
    step.v = update.state[1];
    step.rate /= first_correction_;
    step.beta1 = settings_.adam_beta1;
    step.beta2 = settings_.adam_beta2;
    step.root_scale = root_scale_;
    step.eps = settings_.adam_eps * update.eps_scale;
    return update.kernels.adamw_update(step);
  }

 private:
  Hyperparameters settings_;
  double first_correction_ = 1, root_scale_ = 1;
};

}  // namespace

Definition adam() {
  return {"adam", factories_of<AdamW>(), {"adam_beta1", "adam_beta2", "adam_eps"}};
}

}  // namespace depthscope::optim
