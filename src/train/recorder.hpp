// Shows each statistic what it reads, while that is still in the cache, and writes the values to
// the History's step in progress. It knows no statistic by name. recorder_forward.cpp has the
// activations, and recorder_backward.cpp the gradients and the parameters.
#pragma once

#include "train/composite_mixing.hpp"
#include "train/gradient_norms.hpp"
#include "train/reduction.hpp"

namespace depthscope::train {

// Each read_ call takes the worker's own part of a stage. The add_up_ call of the same name follows
// after a barrier.
template <class T>
class Recorder {
 public:
  using Worker = autodiff::Worker<T>;
  using Stage = autodiff::Stage<T>;
  using Taps = model::Taps<T>;

  Recorder(const RunOptions& options, const model::Model<T>& model, History& history,
           int max_threads);
  static int64_t bytes(const RunOptions& options, const model::Model<T>& model, int max_threads);

  // The statistics beyond `basic` are computed in a step that is due if they were chosen, and at
  // the milestones if the vitals need them.
  void begin_step();
  // In the step in progress.
  bool has_reader(stats::Reads reads) const { return !active_[size_t(reads)].empty(); }
  bool needs_validation_pass() const;
  bool needs_skipped_blocks() const { return has_reader(stats::Reads::skipped_block); }
  kernels::HeadSummary* attention_heads();  // for model::Pass; null if not wanted

  void read_validation(const Worker& worker, const Stage& stage, const Taps& taps);
  void add_up_validation(const Worker& worker, const Stage& stage, const Taps& taps);
  // `reference` has the same stage in float32.
  void read_forward(const Worker& worker, const Stage& stage, const Taps& taps,
                    const Taps& reference);
  void add_up_forward(const Worker& worker, const Stage& stage, const Taps& taps);
  void read_backward(const Worker& worker, const Stage& stage, const Taps& taps,
                     const Taps& reference);
  void add_up_backward(const Worker& worker, const Stage& stage, const Taps& taps,
                       const GradientNorms<T>& norms);
  void add_up_changes(const Worker& worker, const Stage& stage,
                      const SlabResults<optim::Change>& changes);

  // For what is known of a whole step, or of the block that has these layers.
  void record(stats::Reads reads, const stats::Piece<T>& piece, autodiff::Range layers = {0, 1});
  // Makes the statistics of the backward pass NaN, in a step that did not get there.
  void skip_backward();
  // Likewise for those of the update, which the next step shows.
  void skip_update();

  // What entered the head on the held-out batch at step 0; empty if no statistic reads that.
  std::span<T> first_head_input() { return first_head_input_; }
  std::span<const T> first_head_input() const { return first_head_input_; }

 private:
  using Reads = stats::Reads;
  using Range = autodiff::Range;

  // visit(reduction) for each that reads this and is computed in the step in progress.
  template <class Visit>
  void for_readers(Reads reads, const Visit& visit) {
    for (Reduction<T>* reduction : active_[size_t(reads)]) visit(*reduction);
  }
  // Updates and attention cost little to measure, and the vitals want them at every step.
  bool is_active(const Reduction<T>& reduction) const {
    const stats::Definition& definition = reduction.definition();
    const Reads reads = definition.reads;
    return definition.tier == stats::Tier::basic || reads == Reads::changes ||
           reads == Reads::attention_heads || reads == Reads::step ||
           (due_ && reduction.is_chosen()) || (at_milestone_ && reduction.is_vital());
  }

  // Empties the parts of the worker's chunks, and calls fill(rows, add) with the rows of each
  // before the padding. add(piece) goes to that chunk's part.
  template <class Fill>
  void fill_own_chunks(const Worker& worker, Reads reads, int64_t stage, int sublayer,
                       const Taps& taps, const Fill& fill) {
    for_readers(reads, [&](Reduction<T>& reduction) {
      for (int64_t chunk = worker.chunks.begin; chunk < worker.chunks.end; ++chunk) {
        const Range rows = tokens_.unpadded_chunk(chunk, taps.lengths);
        const int64_t part = sublayer * tokens_.chunks() + chunk;
        reduction.clear_part(stage, part);
        if (rows.empty()) continue;
        fill(rows,
             [&](const stats::Piece<T>& piece) { reduction.add_to_part(stage, part, piece); });
      }
    });
  }
  // With one piece(rows) for each chunk.
  template <class MakePiece>
  void read_own_chunks(const Worker& worker, Reads reads, int64_t stage, int sublayer,
                       const Taps& taps, const MakePiece& piece) {
    if (!has_reader(reads)) return;
    for (int64_t chunk = worker.chunks.begin; chunk < worker.chunks.end; ++chunk) {
      const Range rows = tokens_.unpadded_chunk(chunk, taps.lengths);
      const int64_t part = sublayer * tokens_.chunks() + chunk;
      for_readers(reads, [&](Reduction<T>& reduction) { reduction.clear_part(stage, part); });
      if (rows.empty()) continue;
      const stats::Piece<T> shown = piece(rows);
      for_readers(reads,
                  [&](Reduction<T>& reduction) { reduction.add_to_part(stage, part, shown); });
    }
  }
  void add_up_parts(Reads reads, int64_t stage, int sublayer, int64_t cell);

  // The result points into `streams`.
  using StreamRows = std::array<stats::Matrix<T>, scheme::kMaxStreams>;
  stats::Tokens<T> tokens_of(const Worker& worker, const model::SublayerTaps<T>& tap, Range rows,
                             StreamRows& streams);
  stats::Output<T> output_of(const Worker& worker, const Taps& taps, Range rows) const;
  void read_whole_sequences(const Worker& worker, int64_t stage, const Taps& taps);
  kernels::HeadSummary* held_heads(int64_t stage, int sublayer);
  void add_up_attention(int64_t stage, int sublayer, int64_t layer);
  template <class Add>
  void add_up_parameters(Reads reads, const Stage& stage, int sublayer, const Add& add);
  void show_last_update();

  const model::Model<T>& model_;
  History& history_;
  const autodiff::Rows tokens_;
  const int64_t width_, heads_;  // the heads of all sequences together
  std::vector<Reduction<T>> reductions_;
  std::array<std::vector<Reduction<T>*>, size_t(Reads::step) + 1> active_;
  // [1 + sets, sublayers, heads]: every stage writes to the first part, and is copied to its set.
  std::vector<kernels::HeadSummary> attention_heads_;
  std::vector<double> workspaces_;  // for each thread, on cache lines of its own
  std::vector<T> first_head_input_;
  CompositeMixing composite_;
  bool follows_mixing_ = false, due_ = false, at_milestone_ = false;
};

inline int64_t workspace_stride(int64_t width) { return kernels::padded_row(width) + 16; }

}  // namespace depthscope::train
