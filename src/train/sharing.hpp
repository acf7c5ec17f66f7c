// How the work that follows a stage's computation is shared between threads. Each worker reduces
// its own chunks of tokens or slabs of weights. After a barrier, one worker for each sublayer adds
// up the parts in order. The parts depend on shapes alone, so the number of workers changes no bit.
#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "model/pass.hpp"

namespace depthscope::train {

// Results are kept in two sets, for even and for odd stages, because other workers may already
// write those of the next stage while one still adds up.
inline constexpr int64_t kSets = 2;
inline int64_t set_of(int64_t stage) { return stage % kSets; }

// visit(sublayer) for each sublayer of the stage that this worker adds up. A stage outside the
// blocks counts as a sublayer 0.
template <class T, class Visit>
void for_sublayers_to_add_up(const autodiff::Worker<T>& worker, int64_t stage,
                             const model::StageInfo& info, const Visit& visit) {
  for (int sublayer = 0; sublayer < std::max(info.sublayers, 1); ++sublayer) {
    if ((stage + sublayer) % worker.count == worker.index) visit(sublayer);
  }
}

// Up to autodiff::kSlabRows consecutive rows of a parameter.
struct Slab {
  int64_t number;  // within the parameter
  int64_t first;   // element
  int64_t rows, size;
};

template <class T, class Visit>
void for_own_slabs(autodiff::Tensor<T> parameter, const Visit& visit) {
  const autodiff::Range own = parameter->owned;
  for (int64_t row = own.begin; row < own.end; row += autodiff::kSlabRows) {
    const int64_t rows = std::min(autodiff::kSlabRows, own.end - row);
    visit(Slab{row / autodiff::kSlabRows, row * parameter->cols, rows, rows * parameter->cols});
  }
}

template <class T>
bool is_zero(const T* values, int64_t size) {
  return std::all_of(values, values + size, [](T value) { return value == 0; });
}

// A result for each slab of a stage's parameters.
template <class Item>
class SlabResults {
 public:
  explicit SlabResults(int64_t most_slabs) : most_slabs_(most_slabs), items_(kSets * most_slabs) {}
  static int64_t bytes(int64_t most_slabs) { return kSets * most_slabs * sizeof(Item); }

  template <class T>
  std::span<Item> of(int64_t stage, autodiff::Tensor<T> parameter) {
    return std::span(items_).subspan(start(stage) + parameter->first_slab, parameter->slabs());
  }
  template <class T>
  std::span<const Item> of(int64_t stage, autodiff::Tensor<T> parameter) const {
    return std::span(items_).subspan(start(stage) + parameter->first_slab, parameter->slabs());
  }

 private:
  int64_t start(int64_t stage) const { return set_of(stage) * most_slabs_; }

  int64_t most_slabs_;
  std::vector<Item> items_;
};

}  // namespace depthscope::train
