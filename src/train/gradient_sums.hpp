// Gradients that must outlive their stage: those of shared parameters, which add up over their
// uses, and under --clip or a loss scale all of them, which wait for the total norm.
#pragma once

#include "model/parameter_store.hpp"
#include "train/observer.hpp"
#include "train/sharing.hpp"

namespace depthscope::train {

template <class T>
class GradientSums final : public Observer<T> {
 public:
  // The true gradient is values × 2^exponent.
  struct Scaled {
    const T* values;
    int exponent;
  };

  GradientSums(const model::ParameterTable& table, bool holds_all);
  static int64_t bytes(const model::ParameterTable& table, bool holds_all);

  bool holds(const model::Home& home) const { return holds_all_ || table_.is_shared(home.stage); }
  void begin_pass(model::Pass<T>& pass) override;
  // Adds the worker's slabs of each gradient of the stage that is to be held.
  void gradients_done(const Visit<T>& at) override;
  // The whole gradient of one of the worker's slabs, once the backward pass has done the home
  // stage. The values are null where a sparse gradient is zero.
  Scaled total(const model::Use<T>& use, const Slab& slab) const;

 private:
  // Each slab has an exponent of its own, so that no two workers have to agree on one.
  struct Packings {
    Packings(const model::ParameterTable& table, bool holds_all);
    model::Packing values, exponents;
  };

  const model::ParameterTable& table_;
  bool holds_all_;
  Packings packings_;
  autodiff::Arena values_;
  std::vector<int> exponents_;
};

}  // namespace depthscope::train
