// How to write an optimiser. A file definitions/NAME.cpp holds a subclass of Optimizer and a
// function `Definition NAME()`, and the build makes it a value of --optimizer. An optimiser sees
// one parameter at a time. Clipping, shared weights, checkpoints and threads are taken care of.
#pragma once

#include <array>
#include <memory>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "kernels/kernels.hpp"

namespace depthscope::optim {

enum class MuonScale { rms, original };

// The values of the options that only some optimisers read.
struct Hyperparameters {
  double momentum = 0;
  MuonScale muon_scale = MuonScale::rms;
  double adam_beta1 = 0.9;
  double adam_beta2 = 0.98;
  double adam_eps = 1e-8;
};

inline constexpr int kMostStateTensors = 2;

// Whether the new weights are finite, and how far they moved.
using Change = kernels::UpdateSummary;

// Under μP and in a proxy: a parameter over the same one in the model whose learning rate is given.
struct WidthRatios {
  double in = 1, out = 1;  // of its fan-in and its fan-out
  double step = 1;         // that each entry of an update should have
  double gradient = 1;     // that each entry of its gradient has
};

// One update of one parameter. Every array is [rows, cols], and a projection is stored [in, out].
template <class T>
class Update {
 public:
  int64_t rows = 0, cols = 0;
  T* weights = nullptr;
  std::array<T*, kMostStateTensors> state{};  // zeros before the first update
  T* workspace = nullptr;        // of Optimizer::workspace() elements, unless it is elementwise
  double rate = 0;               // after the schedule and the scheme's lr_scale
  double weight_decay = 0;       // the weights shrink by rate × this,
  double independent_decay = 0;  // and by this
  double eps_scale = 1;          // the scheme's adam_eps_scale
  // That of the weights and the state. The calls below round what they write to it.
  kernels::NumberFormat format = kernels::NumberFormat::full;
  const kernels::Kernels<T>& kernels;

  // These two are the engine's. The gradient, summed over all uses and clipped, is values × scale.
  Update(const kernels::Kernels<T>& table, T* packing, bool measure)
      : kernels(table), packing_(packing), measure_(measure) {}
  void set_gradient(const T* values, double scale) {
    gradient_ = values;
    gradient_scale_ = scale;
  }

  int64_t size() const { return rows * cols; }
  bool decays() const { return weight_decay != 0 || independent_decay != 0; }

  // out = a·x + b·gradient, where out may be x.
  void add_gradient(double a, const T* x, double b, T* out) const {
    combine(size(), a, x, b * gradient_scale_, gradient_, out);
  }
  // out = a·x + b·y; y may be null, and out may be x or y.
  void combine(int64_t n, double a, const T* x, double b, const T* y, T* out) const {
    kernels.combine(n, T(a), x, T(b), y, out);
    kernels.round_in_place(format, n, out);
  }
  // The operands must be the weights, or have been written by these calls.
  void multiply(kernels::Product<T> product) const {
    product.format = format;
    kernels.product(product, packing_);
    for (int64_t row = 0; row < product.m; ++row) {
      kernels.round_in_place(format, product.n, product.c + row * product.c_stride);
    }
  }

  // Decays the weights, and subtracts rate × factor × direction.
  Change move_along(const T* direction, double factor = 1) const {
    kernels::Update<T> step = along_gradient();
    step.gradient = direction;
    step.gradient_scale = factor;
    return kernels.sgd_update(step);
  }
  // The arguments of a fused kernel that decays the weights and reads the gradient itself.
  kernels::Update<T> along_gradient() const {
    kernels::Update<T> step{};
    step.size = size();
    step.weights = weights;
    step.gradient = gradient_;
    step.gradient_scale = gradient_scale_;
    step.keep = 1 - rate * weight_decay - independent_decay;
    step.rate = rate;
    step.measure = measure_;
    step.in_bfloat16 = format == kernels::NumberFormat::bfloat16;
    return step;
  }

 private:
  T* packing_;
  bool measure_;
  const T* gradient_ = nullptr;
  double gradient_scale_ = 1;
};

template <class T>
class Optimizer {
 public:
  virtual ~Optimizer() = default;

  // How many of Update::state it keeps for each parameter.
  virtual int state_tensors() const = 0;
  // If each weight's step depends on that weight's own values alone, apply() may be given a few
  // rows at a time, which is faster. Otherwise it is given whole parameters.
  virtual bool is_elementwise() const { return false; }
  // Whether apply() would change nothing if the gradient and the state were zero. It is then spared
  // for the parts of a large embedding that no token has used.
  virtual bool rests_without_gradient(const Update<T>& /*update*/) const { return false; }
  virtual int64_t workspace(int64_t /*rows*/, int64_t /*cols*/) const { return 0; }
  // Of its matrix products, by which work is shared out.
  virtual double flops(int64_t /*rows*/, int64_t /*cols*/) const { return 0; }

  // The factor on the learning rate of a parameter [rows, cols] that gives its updates
  // `ratios.step`. This one suits an optimiser whose steps have the size of the rate, as Adam's do.
  virtual double rate_factor(const WidthRatios& ratios, int64_t /*rows*/, int64_t /*cols*/) const {
    return ratios.step;
  }

  // Called once before each update. Updates count from 1.
  virtual void begin_update(int64_t /*number*/) {}
  // Several threads call this at once, each for other weights.
  virtual Change apply(const Update<T>& update) const = 0;
};

struct Definition {
  template <class T>
  using Factory = std::unique_ptr<Optimizer<T>> (*)(const Hyperparameters&);

  std::string name;
  std::tuple<Factory<float>, Factory<double>> factories;
  std::vector<std::string> options;  // the Hyperparameters that it reads
  double default_momentum = 0;
  // If this is set, the optimiser moves the blocks' matrices alone, and this one moves the rest.
  std::string for_other_parameters = {};

  template <class T>
  std::unique_ptr<Optimizer<T>> create(const Hyperparameters& hyperparameters) const {
    return std::get<Factory<T>>(factories)(hyperparameters);
  }
};

template <template <class> class Subclass>
auto factories_of() {
  const auto factory = []<class T>(T) -> Definition::Factory<T> {
    return [](const Hyperparameters& h) -> std::unique_ptr<Optimizer<T>> {
      return std::make_unique<Subclass<T>>(h);
    };
  };
  return std::tuple(factory(0.0F), factory(0.0));
}

}  // namespace depthscope::optim
