// One definition's statistics in one run: its accumulators, and where their values go.
#pragma once

#include <array>

#include "model/model.hpp"
#include "stats/accumulator.hpp"
#include "train/history.hpp"
#include "train/sharing.hpp"

namespace depthscope::train {

// There are accumulators of two sorts. Workers fill one for each *part* of a stage, such as a chunk
// of a sublayer's tokens. One for each sublayer's *total* then takes in the parts, or pieces
// directly. Under --accumulate, a total of activations must outlast its stage, so there is one for
// every layer.
template <class T>
class Reduction {
 public:
  Reduction(const stats::Definition& definition, const RunOptions& options,
            const model::Model<T>& model, History& history)
      : definition_(definition),
        history_(history),
        parts_(parts_of(definition, model)),
        accumulators_(std::get<stats::Definition::Factory<T>>(definition.factories)(
            sizes_of(options, model), slots_of(definition, options, model))) {
    for (Series& series : history.series()) {
      if (&series.definition() != &definition) continue;
      series_.push_back(&series);
      is_chosen_ |= options.record.stats.has(*series.entry);
      is_vital_ |= std::ranges::count(stats::kSourcesOfVitals, series.name) > 0;
    }
  }

  // The accumulators keep a fresh one besides their slots.
  static int64_t bytes(const stats::Definition& definition, const RunOptions& options,
                       const model::Model<T>& model) {
    return (slots_of(definition, options, model) + 1) *
           definition.bytes_per_slot(sizes_of(options, model));
  }

  const stats::Definition& definition() const { return definition_; }
  bool is_chosen() const { return is_chosen_; }  // by --stats
  bool is_vital() const { return is_vital_; }
  std::span<Series* const> series() const { return series_; }

  void set_part(int64_t stage, int64_t part, const stats::Piece<T>& piece) {
    clear_part(stage, part);
    add_to_part(stage, part, piece);
  }
  void add_to_part(int64_t stage, int64_t part, const stats::Piece<T>& piece) {
    accumulators_->add(part_slot(stage, part), piece);
  }
  void clear_part(int64_t stage, int64_t part) { accumulators_->reset(part_slot(stage, part)); }

  void begin_total(int64_t total) { accumulators_->reset(total_slot(total)); }
  void add_to_total(int64_t total, const stats::Piece<T>& piece) {
    accumulators_->add(total_slot(total), piece);
  }
  void merge_into_total(int64_t total, int64_t stage, autodiff::Range parts) {
    for (int64_t part = parts.begin; part < parts.end; ++part) {
      accumulators_->merge(total_slot(total), part_slot(stage, part));
    }
  }

  // Writes the total's values to the elements `cells` of the step in progress.
  void finish_total(int64_t total, autodiff::Range cells, int learned = 0) {
    std::array<double, stats::Definition::kMostStatistics> values{};
    accumulators_->finish(total_slot(total), values);
    for (Series* series : series_) {
      if (series->learned != learned) continue;
      const std::span<double> step = series->of_last_update.empty()
                                         ? history_.current(*series)
                                         : std::span(series->of_last_update);
      std::fill(step.begin() + cells.begin, step.begin() + cells.end,
                values[series->entry->position]);
    }
  }

 private:
  static stats::Sizes sizes_of(const RunOptions& options, const model::Model<T>& model) {
    return {options.data.batch * options.data.seq, model.shape().width};
  }
  static int64_t parts_of(const stats::Definition& definition, const model::Model<T>& model) {
    if (!stats::is_merged(definition.reads)) return 0;
    if (definition.reads == stats::Reads::weights) return model.most_slabs();
    const autodiff::Rows& tokens = model.shape().rows;
    return model.stages().most_sublayers() *
           (definition.reads == stats::Reads::sequences ? tokens.groups : tokens.chunks());
  }
  static int64_t slots_of(const stats::Definition& definition, const RunOptions& options,
                          const model::Model<T>& model) {
    const bool outlasts = options.data.accumulate > 1 && stats::is_of_activations(definition.reads);
    return kSets * parts_of(definition, model) +
           (outlasts ? model.stages().layers() : model.stages().most_sublayers());
  }
  int64_t part_slot(int64_t stage, int64_t part) const { return set_of(stage) * parts_ + part; }
  int64_t total_slot(int64_t total) const { return kSets * parts_ + total; }

  const stats::Definition& definition_;
  const History& history_;
  int64_t parts_;  // in one set
  std::unique_ptr<stats::Accumulators<T>> accumulators_;
  std::vector<Series*> series_;
  bool is_chosen_ = false, is_vital_ = false;
};

}  // namespace depthscope::train
