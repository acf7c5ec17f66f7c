// The norms of one sublayer, and what its branch is built with, as ops on a tape.
#pragma once

#include <cmath>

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

  // The one that this sublayer has, with its dropout.
  Tensor branch(Tensor x);
  // The run's kind of norm, with the same parameters for each of a row's equal parts. Notes what
  // entered it in `taps`, if given.
  Tensor norm(int number, const autodiff::Terms<T>& terms, SublayerTaps<T>* taps = nullptr,
              int64_t parts = 1) {
    return norm({sublayer_, Role::norm_gain, number}, terms, taps, parts);
  }

  // The rest is for branches.
  const Architecture& model() const { return model_; }
  const BlockTraits& traits() const { return traits_; }
  StageBuilder<T>& builder() const { return builder_; }
  SublayerTaps<T>& taps() const { return builder_.taps.sublayers[sublayer_]; }
  const int32_t* lengths() const { return builder_.taps.lengths; }
  int64_t size(Size of) const { return std::llround(of(model_.own)); }
  autodiff::ActivationFunction activation() const;

  // With a `routing`, x holds the slots, and each goes through its expert's copy of the matrix.
  Tensor project(const Declared& matrix, Tensor x, const autodiff::Routing<T>* routing = nullptr);
  // The same after the scheme's inner norm, if it has one.
  Tensor last_projection(const Declared& matrix, Tensor x,
                         const autodiff::Routing<T>* routing = nullptr);
  // Layer norm if `centred`, else RMS norm, of each run of `declared.out` columns.
  Tensor norm_of_parts(const Declared& declared, Tensor x, bool centred);
  // A parameter [in, out] that is no matrix, for an op to read.
  Tensor values(const Declared& declared, Role role = Role::branch_values);
  // Where attention is to summarise its heads for the statistics; null if they are not wanted.
  kernels::HeadSummary* tap_attention_heads();

 private:
  Tensor norm(const ParameterKey& gain, const autodiff::Terms<T>& terms, SublayerTaps<T>* taps,
              int64_t parts);
  Tensor beside(ParameterKey gain, Role role, int64_t size);
  Tensor repeated(const ParameterKey& gain, Role role, int64_t size, int64_t cols);
  autodiff::Normalized<T> fused_norm(const ParameterKey& gain, const autodiff::Terms<T>& terms,
                                     int64_t parts, bool centred);

  StageBuilder<T>& builder_;
  const Architecture& model_;
  int sublayer_;
  scheme::Place place_;
  BlockTraits traits_;
};

}  // namespace depthscope::model
