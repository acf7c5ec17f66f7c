// A model as a chain of stages. Each stack is its embedding, its blocks, and an end: the scheme's
// final rule, followed in the last stack by the head and the loss.
#pragma once

#include <vector>

#include "autodiff/stage.hpp"
#include "options/architecture.hpp"

namespace depthscope::model {

inline constexpr int kMaxSublayers = 3;  // in a block

// The slots of the tensors that stages publish. Each stack has one for its first values.
inline constexpr int kEncoderOutput = 0, kFirstValues = 1;

enum class Part { embedding, block, end };

// Which part of the model a stage is.
struct StageInfo {
  Part part;
  int stack;            // an index into Architecture::stacks
  int64_t block;        // from 0
  int64_t first_layer;  // on the run file's axis of sublayers; −1 outside the blocks
  int sublayers;        // 0 outside the blocks
};

class StageMap {
 public:
  // `tokens` is the batch: a group of rows for each sequence.
  StageMap(Architecture architecture, const autodiff::Rows& tokens);

  const Architecture& architecture() const { return architecture_; }
  const scheme::Scheme& scheme() const { return *architecture_.scheme; }
  const autodiff::ChainShape& shape() const { return shape_; }

  int64_t layers() const { return layers_; }
  int most_sublayers() const;        // of any one block
  int64_t observed_streams() const;  // each of x's copies counts

  // The size of Pass::streamed_squares.
  int64_t streamed_squares() const {
    return architecture_.streams_vocabulary ? architecture_.vocab + shape_.rows.count() : 0;
  }
  bool in_last_stack(const StageInfo& info) const { return info.stack + 1 == std::ssize(stacks_); }

  // The bank holds the rows of `earlier`, one stack's after the other's.
  bool has_bank() const { return shape_.bank_slots > 0; }
  int64_t first_slot(const StageInfo& info) const {
    return info.stack == 0 || !has_bank() ? 0 : earlier_rows_.front().back();
  }

  StageInfo info(int64_t stage) const;
  // Where the scheme's formulas are evaluated for a sublayer. Outside the blocks `sublayer` is
  // ignored.
  scheme::Place place(const StageInfo& info, int sublayer, int64_t step = 0) const;

  // visit(place) for each sublayer, in the order of the layer axis.
  template <class Visit>
  void for_layers(const Visit& visit) const {
    for (int64_t stage = 0; stage < shape_.stages; ++stage) {
      const StageInfo here = info(stage);
      for (int i = 0; i < here.sublayers; ++i) visit(place(here, i));
    }
  }

 private:
  Architecture architecture_;
  std::vector<std::vector<scheme::Place>> stacks_;  // the places of each stack's first block
  std::vector<std::vector<int32_t>> earlier_rows_;  // of each stack; see Scheme::earlier_rows
  autodiff::ChainShape shape_;
  int64_t layers_ = 0;
};

}  // namespace depthscope::model
