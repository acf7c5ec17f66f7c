// The branches and norms of one sublayer, as ops on a tape.
#pragma once

#include "autodiff/ops.hpp"
#include "model/parameter_store.hpp"
#include "model/pass.hpp"
#include "model/positions.hpp"

namespace depthscope::model {

// A stage's parameters are not declared. They are found by building it without computing it.
struct Discovery {
  ParameterList& list;   // takes each parameter that is asked for
  uint32_t answers = 0;  // to give to StreamOps::choose, one bit each
  int questions = 0;     // that were asked
  bool has_norm = false;
};

// What all parts of a stage are built with.
template <class T>
struct StageBuilder {
  const StageMap& stages;
  const PositionTables<T>& positions;
  uint64_t seed;
  const Pass<T>& pass;
  autodiff::Stage<T>& stage;
  Taps<T>& taps;
  const ParameterList& list;
  Discovery* discovery = nullptr;

  autodiff::Tensor<T> parameter(const ParameterKey& key, int64_t rows, int64_t cols,
                                int64_t streamed_rows = 0);
  autodiff::Tensor<T> dropped(autodiff::Tensor<T> x, int64_t mask);
};

template <class T>
class Layers {
 public:
  using Tensor = autodiff::Tensor<T>;

  Layers(StageBuilder<T>& builder, int sublayer);

  const scheme::Place& place() const { return place_; }
  Tensor branch(Tensor x);
  // The run's kind of norm, with the same parameters for each of a row's equal parts. Notes what
  // entered it in `taps`, if given.
  Tensor norm(int number, const autodiff::Terms<T>& terms, SublayerTaps<T>* taps = nullptr,
              int64_t parts = 1);
  autodiff::ActivationFunction activation() const;

 private:
  bool has_bias(scheme::Matrix matrix) const;
  Tensor shared_by_heads(Tensor x) const;
  Tensor project(scheme::Matrix matrix, Tensor x, int64_t cols);
  Tensor attention(Tensor x);
  Tensor feed_forward(Tensor x);
  Tensor queries_or_keys(scheme::Matrix matrix, Tensor x);
  Tensor repeated(Role role, int number, int64_t size, int64_t cols);
  autodiff::Normalized<T> fused_norm(int number, const autodiff::Terms<T>& terms, int64_t parts);

  StageBuilder<T>& builder_;
  const Architecture& model_;
  int sublayer_;
  scheme::Place place_;
};

}  // namespace depthscope::model
