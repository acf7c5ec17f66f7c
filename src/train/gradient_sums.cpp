#include "train/gradient_sums.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

namespace depthscope::train {
namespace {

// The exponent of a slab that nothing has been added to in this step.
constexpr int kEmpty = std::numeric_limits<int>::min();

}  // namespace

template <class T>
GradientSums<T>::Packings::Packings(const model::ParameterTable& table, bool holds_all) {
  if (!holds_all && !table.shares_any()) return;
  const auto held = [&](int64_t stage) { return holds_all || table.is_shared(stage); };
  const auto slabs = [](const model::Parameter& p) {
    return (p.rows + autodiff::kSlabRows - 1) / autodiff::kSlabRows;
  };
  values = model::Packing(table, model::Packing::padded, held);
  exponents = model::Packing(table, slabs, held);
}

template <class T>
GradientSums<T>::GradientSums(const model::ParameterTable& table, bool holds_all)
    : table_(table),
      holds_all_(holds_all),
      packings_(table, holds_all),
      values_(packings_.values.size() * sizeof(T)),
      exponents_(packings_.exponents.size()) {}

template <class T>
int64_t GradientSums<T>::bytes(const model::ParameterTable& table, bool holds_all) {
  const Packings packings(table, holds_all);
  return packings.values.size() * sizeof(T) + packings.exponents.size() * sizeof(int) +
         packings.values.bytes() + packings.exponents.bytes();
}

template <class T>
void GradientSums<T>::begin_pass(model::Pass<T>& /*pass*/) {
  std::ranges::fill(exponents_, kEmpty);
}

template <class T>
void GradientSums<T>::gradients_done(const Visit<T>& at) {
  if (exponents_.empty()) return;
  model::for_uses(table_, at.stage, [&](const model::Use<T>& use) {
    if (!holds(use.home)) return;
    for_own_slabs(use.tensor, [&](const Slab& slab) {
      if (!use.tensor->has_gradient_in(slab.number)) return;
      const T* const more = use.tensor->grad + slab.first;
      T* const sum = values_.data<T>() + packings_.values.offset(use.home) + slab.first;
      int& exponent = exponents_[packings_.exponents.offset(use.home) + slab.number];
      // Zeros, as a closed gate gives them, must not set a scale that flushes the other term away.
      if (exponent == kEmpty || is_zero(sum, slab.size)) {
        std::copy_n(more, slab.size, sum);
        exponent = use.tensor->exponent;
      } else if (!is_zero(more, slab.size)) {
        const int common = std::max(exponent, use.tensor->exponent);
        at.worker.kernels.combine(slab.size, std::ldexp(T(1), exponent - common), sum,
                                  std::ldexp(T(1), use.tensor->exponent - common), more, sum);
        exponent = common;
      }
    });
  });
}

template <class T>
auto GradientSums<T>::total(const model::Use<T>& use, const Slab& slab) const -> Scaled {
  if (!holds(use.home)) {
    if (!use.tensor->has_gradient_in(slab.number)) return {nullptr, 0};
    return {use.tensor->grad + slab.first, use.tensor->exponent};
  }
  const int exponent = exponents_[packings_.exponents.offset(use.home) + slab.number];
  if (exponent == kEmpty) return {nullptr, 0};
  return {values_.data<T>() + packings_.values.offset(use.home) + slab.first, exponent};
}

template class GradientSums<float>;
template class GradientSums<double>;

}  // namespace depthscope::train
