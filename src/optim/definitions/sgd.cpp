// SGD as in torch.optim.SGD: v = momentum·v + gradient + weight_decay·w, and then w −= rate·v.
#include "optim/optimizer.hpp"

namespace depthscope::optim {
namespace {

template <class T>
class Sgd final : public Optimizer<T> {
 public:
  explicit Sgd(const Hyperparameters& settings) : momentum_(settings.momentum) {}

  int state_tensors() const override { return momentum_ > 0 ? 1 : 0; }
  bool is_elementwise() const override { return true; }
  bool rests_without_gradient(const Update<T>& update) const override { return !update.decays(); }
  double rate_factor(const WidthRatios& ratios, int64_t /*rows*/, int64_t /*cols*/) const override {
    return ratios.step / ratios.gradient;
  }

  Change apply(const Update<T>& update) const override {
    if (momentum_ == 0) return update.kernels.sgd_update(update.along_gradient());
    T* const velocity = update.state[0];
    update.add_gradient(momentum_, velocity, 1, velocity);
    if (update.weight_decay > 0) {
      update.combine(update.size(), update.weight_decay, update.weights, 1, velocity, velocity);
    }
    Update<T> without_decay = update;
    without_decay.weight_decay = 0;
    return without_decay.move_along(velocity);
  }

 private:
  double momentum_;
};

}  // namespace

Definition sgd() { return {"sgd", factories_of<Sgd>(), {"momentum"}}; }

}  // namespace depthscope::optim
