// Places an array for each parameter, such as its values or one of its moments, within a single
// one.
#pragma once

#include <functional>

#include "model/parameter_table.hpp"

namespace depthscope::model {

// Arrays follow each other in the order of the stages and of their lists. Checkpoints of formats
// 1 and 2 rely on this order, so it must not change.
class Packing {
 public:
  using Length = std::function<int64_t(const Parameter&)>;
  using Includes = std::function<bool(int64_t stage)>;

  Packing() = default;  // of nothing
  // Has length(parameter) elements for each parameter of the home stages for which includes(stage).
  Packing(const ParameterTable& table, const Length& length, const Includes& includes = nullptr);

  // A length that starts the next array on a whole vector.
  static int64_t padded(const Parameter& parameter) {
    return kernels::padded_row(parameter.size());
  }

  int64_t size() const { return starts_.empty() ? 0 : starts_.back(); }
  int64_t offset(const Home& home) const {
    return starts_[home.stage] + within_[table_->list_number(home.stage)][home.parameter->position];
  }
  autodiff::Range of_stage(int64_t stage) const { return {starts_[stage], starts_[stage + 1]}; }
  int64_t bytes() const { return std::ssize(starts_) * sizeof(int64_t); }  // of this object

 private:
  const ParameterTable* table_ = nullptr;
  std::vector<int64_t> starts_;               // of each stage, and then the end
  std::vector<std::vector<int64_t>> within_;  // the same for the parameters of each list
};

}  // namespace depthscope::model
