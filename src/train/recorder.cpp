// The Recorder's set-up, and what it does once in a step.
#include "train/recorder.hpp"

#include <algorithm>
#include <cmath>

namespace depthscope::train {
namespace {

std::vector<const stats::Definition*> definitions_of(const stats::Selection& selection) {
  std::vector<const stats::Definition*> definitions;
  for (const stats::Entry& entry : stats::catalogue()) {
    if (selection.has(entry) && std::ranges::count(definitions, entry.definition) == 0) {
      definitions.push_back(entry.definition);
    }
  }
  return definitions;
}

int64_t head_summaries(const model::StageMap& stages) {
  return (1 + kSets) * model::kMaxSublayers * stages.shape().rows.groups *
         stages.architecture().heads;
}

int64_t first_head_input_size(const RunOptions& options, const autodiff::ChainShape& shape) {
  return options.recorded_statistics().reads(stats::Reads::validation_output)
             ? options.data.accumulate * shape.rows.count() * shape.width
             : 0;
}

}  // namespace

template <class T>
Recorder<T>::Recorder(const RunOptions& options, const model::Model<T>& model, History& history,
                      int max_threads)
    : model_(model),
      history_(history),
      tokens_(model.shape().rows),
      width_(model.shape().width),
      heads_(tokens_.groups * model.stages().architecture().heads),
      attention_heads_(head_summaries(model.stages())),
      workspaces_(max_threads * workspace_stride(width_)),
      first_head_input_(first_head_input_size(options, model.shape())),
      composite_(model.stages()) {
  for (const stats::Definition* definition : definitions_of(options.recorded_statistics())) {
    // A statistic has no series if the scheme lacks what it measures.
    if (reductions_.emplace_back(*definition, options, model, history).series().empty())
      reductions_.pop_back();
  }
  for (auto& readers : active_) readers.reserve(reductions_.size());  // steps allocate nothing
  follows_mixing_ = std::ranges::any_of(reductions_, [](const Reduction<T>& reduction) {
    return reduction.definition().needs == stats::Needs::mixing_matrix;
  });
}

template <class T>
int64_t Recorder<T>::bytes(const RunOptions& options, const model::Model<T>& model,
                           int max_threads) {
  int64_t bytes = head_summaries(model.stages()) * sizeof(kernels::HeadSummary) +
                  max_threads * workspace_stride(model.shape().width) * sizeof(double) +
                  first_head_input_size(options, model.shape()) * sizeof(T) +
                  CompositeMixing::bytes(model.stages());
  for (const stats::Definition* definition : definitions_of(options.recorded_statistics())) {
    bytes += Reduction<T>::bytes(*definition, options, model);
  }
  return bytes;
}

template <class T>
void Recorder<T>::begin_step() {
  due_ = history_.due();
  // What a milestone left in the History must not pass for the next step's.
  if (std::exchange(at_milestone_, history_.at_milestone())) {
    for (Series& series : history_.series())
      std::ranges::fill(history_.current(series), std::nan(""));
  }
  for (auto& readers : active_) readers.clear();
  for (Reduction<T>& reduction : reductions_) {
    if (is_active(reduction)) active_[size_t(reduction.definition().reads)].push_back(&reduction);
  }
  show_last_update();
}

// A looped block is updated once, and each of its uses shows that update.
template <class T>
void Recorder<T>::show_last_update() {
  const model::StageMap& stages = model_.stages();
  for (Series& series : history_.series()) {
    if (series.of_last_update.empty()) continue;
    if (series.definition().axes < stats::Axes::step_layer) {
      std::ranges::copy(series.of_last_update, history_.current(series).begin());
      continue;
    }
    const int64_t per_layer = series.step_size / stages.layers();
    for (int64_t stage = 0; stage < model_.shape().stages; ++stage) {
      const model::StageInfo info = stages.info(stage);
      if (info.part != model::Part::block) continue;
      const int64_t updated = stages.info(model_.parameters().first_loop_stage(stage)).first_layer;
      std::copy_n(series.of_last_update.begin() + updated * per_layer, info.sublayers * per_layer,
                  history_.current(series).begin() + info.first_layer * per_layer);
    }
  }
}

template <class T>
void Recorder<T>::begin_pass(const data::MicroBatch& micro) {
  micro_ = micro;
  begin_outer_totals(Reads::gradient_norms);
}

template <class T>
void Recorder<T>::begin_outer_totals(Reads reads) {
  for_readers(reads, [&](Reduction<T>& reduction) { reduction.begin_total(0); });
}

template <class T>
void Recorder<T>::add_up_parts(Reads reads, int64_t stage, int sublayer, int64_t cell) {
  const int64_t parts = reads == Reads::sequences ? tokens_.groups : tokens_.chunks();
  for_readers(reads, [&](Reduction<T>& reduction) {
    add_up_activations(reduction, sublayer, {cell, cell + 1}, [&](int64_t total) {
      reduction.merge_into_total(total, stage, {sublayer * parts, (sublayer + 1) * parts});
    });
  });
}

template <class T>
void Recorder<T>::record(Reads reads, const stats::Piece<T>& piece, int64_t layer) {
  for_readers(reads, [&](Reduction<T>& reduction) {
    reduction.begin_total(0);
    reduction.add_to_total(0, piece);
    reduction.finish_total(0, {layer, layer + 1});
  });
}

template <class T>
void Recorder<T>::record(const model::StageInfo& block, const stats::SkippedBlock& losses) {
  for_readers(Reads::skipped_block, [&](Reduction<T>& reduction) {
    add_up_activations(reduction, 0, {block.first_layer, block.first_layer + block.sublayers},
                       [&](int64_t total) { reduction.add_to_total(total, losses); });
  });
}

template <class T>
void Recorder<T>::skip_backward() {
  for (const Reads reads : {Reads::stream_gradient, Reads::gradient_beside_float32, Reads::weights,
                            Reads::gradient_norms}) {
    for_readers(reads, [&](Reduction<T>& reduction) {
      for (Series* series : reduction.series())
        std::ranges::fill(history_.current(*series), std::nan(""));
    });
  }
}

template <class T>
void Recorder<T>::skip_update() {
  for (Series& series : history_.series()) std::ranges::fill(series.of_last_update, std::nan(""));
}

template class Recorder<float>;
template class Recorder<double>;

}  // namespace depthscope::train
