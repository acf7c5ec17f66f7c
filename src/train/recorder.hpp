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
  using Taps = model::Taps<T>;

  Recorder(const RunOptions& options, const model::Model<T>& model, History& history,
           int max_threads);
  static int64_t bytes(const RunOptions& options, const model::Model<T>& model, int max_threads);

  // The statistics beyond `basic` are computed in a step that is due if they were chosen, and at
  // the milestones if the vitals need them.
  void begin_step();
  void begin_pass(const data::MicroBatch& micro);
  // In the step in progress.
  bool has_reader(stats::Reads reads) const { return !active_[size_t(reads)].empty(); }
  kernels::HeadSummary* attention_heads();  // for model::Pass; null if not wanted

  void read_validation(const Visit<T>& at);
  void add_up_validation(const Visit<T>& at);
  // `reference` has the same stage in float32.
  void read_forward(const Visit<T>& at, const Taps& reference);
  void add_up_forward(const Visit<T>& at);
  void read_backward(const Visit<T>& at, const Taps& reference);
  void add_up_backward(const Visit<T>& at);

  // The totals of the parameters outside the blocks gather over the stages of a pass.
  void begin_outer_totals(stats::Reads reads);
  void read_weights(const Visit<T>& at);
  void add_up_gradients(const Visit<T>& at, const GradientNorms<T>& norms);
  void add_up_changes(const Visit<T>& at, const SlabResults<optim::Change>& changes);

  // For what is known of a whole step, or of one layer in it.
  void record(stats::Reads reads, const stats::Piece<T>& piece, int64_t layer = 0);
  void record(const model::StageInfo& block, const stats::SkippedBlock& losses);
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
  template <class Call>
  void for_readers(Reads reads, const Call& visit) {
    for (Reduction<T>* reduction : active_[size_t(reads)]) visit(*reduction);
  }
  // Updates, attention and loads cost little to measure, and the vitals want them at every step. A
  // step also cannot know whether the next, which shows its update, will fail and so be recorded.
  bool is_active(const Reduction<T>& reduction) const {
    const stats::Definition& definition = reduction.definition();
    const Reads reads = definition.reads;
    return definition.tier == stats::Tier::basic || reads == Reads::changes ||
           reads == Reads::attention_heads || reads == Reads::expert_use || reads == Reads::step ||
           (due_ && reduction.is_chosen()) || (at_milestone_ && reduction.is_vital());
  }

  // Empties the parts of the worker's chunks, and calls fill(rows, add) with the rows of each
  // before the padding. add(piece) goes to that chunk's part.
  template <class Fill>
  void fill_own_chunks(const Visit<T>& at, Reads reads, int sublayer, const Fill& fill) {
    if (!has_reader(reads)) return;
    const int64_t stage = at.stage.index();
    for (int64_t chunk = at.worker.chunks.begin; chunk < at.worker.chunks.end; ++chunk) {
      const Range rows = tokens_.unpadded_chunk(chunk, at.taps.lengths);
      const int64_t part = sublayer * tokens_.chunks() + chunk;
      for_readers(reads, [&](Reduction<T>& reduction) { reduction.clear_part(stage, part); });
      if (rows.empty()) continue;
      fill(rows, [&](const stats::Piece<T>& piece) {
        for_readers(reads,
                    [&](Reduction<T>& reduction) { reduction.add_to_part(stage, part, piece); });
      });
    }
  }
  // With one piece(rows) for each chunk.
  template <class MakePiece>
  void read_own_chunks(const Visit<T>& at, Reads reads, int sublayer, const MakePiece& piece) {
    fill_own_chunks(at, reads, sublayer, [&](Range rows, const auto& add) { add(piece(rows)); });
  }

  // add(total) puts this micro-batch into the total of the activations of these layers.
  // A failure shows in the `basic` statistics, so those are finished after each micro-batch.
  template <class Add>
  void add_up_activations(Reduction<T>& reduction, int sublayer, Range layers, const Add& add) {
    const int64_t total = micro_.count > 1 ? layers.begin : sublayer;
    if (micro_.is_first()) reduction.begin_total(total);
    add(total);
    if (micro_.is_last() || reduction.definition().tier == stats::Tier::basic)
      reduction.finish_total(total, layers);
  }
  void add_up_parts(Reads reads, int64_t stage, int sublayer, int64_t cell);

  // The result points into `streams`.
  using StreamRows = std::array<stats::Matrix<T>, scheme::kMaxStreams>;
  stats::Tokens<T> tokens_of(const Worker& worker, const model::SublayerTaps<T>& tap, Range rows,
                             StreamRows& streams);
  stats::Output<T> output_of(const Worker& worker, const Taps& taps, Range rows) const;
  void read_whole_sequences(const Visit<T>& at);
  kernels::HeadSummary* held_heads(int64_t stage, int sublayer);
  void add_up_attention(int64_t stage, int sublayer, int64_t layer);
  template <class Add>
  void add_up_parameters(Reads reads, const Visit<T>& at, int sublayer, const Add& add);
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
  data::MicroBatch micro_;
  bool follows_mixing_ = false, due_ = false, at_milestone_ = false;
};

inline int64_t workspace_stride(int64_t width) { return kernels::padded_row(width) + 16; }

}  // namespace depthscope::train
