// The statistics of a run so far. Step s is batch s on the weights after s updates.
#pragma once

#include <set>
#include <span>
#include <string>
#include <vector>

#include "model/parameter_table.hpp"
#include "stats/milestones.hpp"
#include "store/reader.hpp"

namespace depthscope::train {

// One dataset of the run file.
struct Series {
  std::string name;
  const stats::Entry* entry;
  int learned = 0;        // for Axes::step_layer_learned, an index into Scheme::learned()
  int64_t step_size = 0;  // values in one step
  std::vector<double> values = {};
  // What an update did is shown in the step after it, and waits here until then.
  std::vector<double> of_last_update = {};

  const stats::Definition& definition() const { return *entry->definition; }
};

// The step in progress is written in place. If it is not to be recorded, the next overwrites it. So
// a step that fails is there to keep, whether or not it was due.
class History {
 public:
  // The steps `dense` are recorded besides those of the options. It has room for kDenseSteps.
  History(const RunOptions& options, const model::ParameterTable& table, stats::StepRange dense);
  static int64_t bytes(const RunOptions& options, const model::ParameterTable& table);
  // How many steps of a finite run are recorded.
  static int64_t recorded_count(const RunOptions& options);

  int64_t steps_done() const { return steps_done_; }
  const std::vector<int64_t>& recorded_steps() const { return recorded_; }
  bool due() const;           // the step in progress is to be recorded
  bool at_milestone() const;  // it would be, with the default --record-every

  std::span<Series> series() { return series_; }
  std::span<const Series> series() const { return series_; }
  const Series* find(std::string_view name) const;   // null if there is none
  const Series& basic(std::string_view name) const;  // one that this run is known to have

  // The step in progress: one value, or [layers], or [layers, matrices].
  std::span<double> current(Series& series) const;
  std::span<const double> current(const Series& series) const;
  // How many of the series' values belong to finished steps before `step`.
  size_t count_before(const Series& series, int64_t step) const;
  std::span<const double> finished(const Series& series) const {
    return std::span(series.values).first(count_before(series, steps_done_));
  }

  void finish_step(bool record);
  // Finishes the steps before `end` with the values in a group of a file, "" or "state/". What the
  // file lacks, or has in another shape, is NaN, and steps that it has not recorded are left out.
  void take_steps(const store::Reader& file, const std::string& group, int64_t end);

 private:
  int64_t last_step_, record_every_;
  std::set<int64_t> added_steps_;  // recorded besides those of --record-every
  int64_t steps_done_ = 0;
  std::vector<int64_t> recorded_;
  std::vector<Series> series_;
};

}  // namespace depthscope::train
