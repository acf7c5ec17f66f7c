// A whole model: its stages, their parameters and their costs, and how each is put on a tape.
// It holds no weights, and a few bytes for each block.
#pragma once

#include <vector>

#include "autodiff/chain_plan.hpp"
#include "model/layers.hpp"

namespace depthscope::model {

// A probe never holds its weights: drawing them again costs no more than fetching them, and a
// pretrained model may be larger than memory.
inline Source source_for(const RunOptions& options) {
  return options.training.steps == 0 ? Source::streamed : Source::resident;
}

template <class T>
class Model {
 public:
  // Throws InputError if one of the scheme's numbers is not finite in this run, or if pretrained
  // weights do not fit the model.
  explicit Model(const RunOptions& options);
  Model(const Model&) = delete;
  Model& operator=(const Model&) = delete;

  const StageMap& stages() const { return stages_; }
  const autodiff::ChainShape& shape() const { return stages_.shape(); }
  const ParameterTable& parameters() const { return parameters_; }

  const autodiff::StageCost& cost(int64_t stage) const {
    return variants_[variant_of_[stage]].cost;
  }
  double forward_flops() const { return forward_flops_; }
  double values_read() const { return values_read_; }  // of parameters in a pass, at every use
  int64_t most_slabs() const { return most_slabs_; }   // of the parameters of any one stage
  // Whether a norm lets the decoder see later positions.
  bool sees_future() const { return sees_future_; }
  int64_t bytes() const;

  // Must follow every change to the batch's tokens.
  void index_batch(data::Batch& batch) const;
  // Puts the stage's parameters and ops on its tape.
  void build(autodiff::Stage<T>& stage, const Pass<T>& pass, Taps<T>& taps) const;
  // Makes a stage that was built for this pass stand for stage `index`, if that has the same ops.
  bool rebind(autodiff::Stage<T>& stage, int64_t index, const Pass<T>& pass, Taps<T>& taps) const;

 private:
  // What stages that are alike have in common.
  struct Variant {
    int list;  // its number in the ParameterTable
    autodiff::StageCost cost;
  };

  Variant discover(int64_t index, const RunOptions& options);

  StageMap stages_;
  ParameterTable parameters_;
  PositionTables<T> positions_;
  uint64_t seed_;
  std::vector<Variant> variants_;
  std::vector<int32_t> variant_of_;  // each stage
  double forward_flops_ = 0, values_read_ = 0;
  int64_t most_slabs_ = 0;
  bool repeats_blocks_;  // nothing in their ops depends on their number
  bool sees_future_ = false;
};

}  // namespace depthscope::model
