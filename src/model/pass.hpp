// What goes into building a stage, and the tensors that statistics may read afterwards.
#pragma once

#include <array>

#include "autodiff/experts.hpp"
#include "data/batch.hpp"
#include "model/stage_map.hpp"

namespace depthscope::model {

template <class T>
class ParameterStore;

template <class T>
struct Pass {
  const data::Batch* batch = nullptr;
  const ParameterStore<T>* parameters = nullptr;
  int64_t step = 0;
  bool training = false;  // dropout is on, and blocks compute what the scheme observes
  AuxiliaryLosses auxiliary = {};
  kernels::HeadSummary* attention_heads = nullptr;  // [sublayers, batch, heads], filled if given
  // For the backward pass of a streamed head: see autodiff::SlicedHead::squares.
  double* streamed_squares = nullptr;
  int64_t muted_stage = -1;    // a block whose branches give 0
  bool observes_input = true;  // of each block, besides its sublayers' outputs
};

// In the order of the scheme's names; null beyond them.
template <class T>
using Streams = std::array<autodiff::Tensor<T>, scheme::kMaxStreams>;

template <class T>
struct SublayerTaps {
  // The input and the output are the value that the scheme observes, which may have no gradient.
  autodiff::Tensor<T> input = nullptr, output = nullptr, branch = nullptr;
  Streams<T> streams{};  // as they leave the sublayer
  // The rule's first matrix that multiplies x, and its first weights on `earlier`, if any.
  autodiff::Tensor<T> mixing = nullptr, depth_weights = nullptr;
  // Of the rule's last norm, if any: what enters it, or for a fused norm only each row's length.
  autodiff::Tensor<T> norm_input = nullptr, norm_input_length = nullptr;
  // The rule's first sum of a term that comes from the branch and one that does not, if any.
  autodiff::Terms<T> residual_sum{0, nullptr};
  bool branch_is_first = false;      // of those terms
  bool has_attention_heads = false;  // see Pass::attention_heads
  // Of a branch with experts; else null.
  autodiff::Tensor<T> router_logits = nullptr;
  autodiff::Routing<T> routing = {};
};

template <class T>
struct Taps {
  StageInfo info{};
  const int32_t* lengths = nullptr;  // of this stack's sequences; null without padding
  std::array<SublayerTaps<T>, kMaxSublayers> sublayers{};
  // These are set in the last stage only. A regression has no logits, and of a large vocabulary
  // there is only each token's largest.
  autodiff::Tensor<T> head_input = nullptr, logits = nullptr;
  // Each token's loss on the task, and the weight that makes their sum a mean. Whatever else a
  // stage adds to the objective, such as a z-loss, is auxiliary and no part of the recorded loss.
  autodiff::Tensor<T> task_loss = nullptr;
  double loss_weight = 0;
};

}  // namespace depthscope::model
