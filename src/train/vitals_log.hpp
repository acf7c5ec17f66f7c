// The vitals of every step of a run so far.
#pragma once

#include "stats/vitals.hpp"
#include "store/reader.hpp"
#include "train/history.hpp"

namespace depthscope::train {

class VitalsLog {
 public:
  VitalsLog(const RunOptions& options, const model::ParameterTable& table);
  static int64_t bytes(const RunOptions& options, const model::ParameterTable& table);

  // Takes them from the history's step in progress.
  void note(const History& history, bool has_overflowed);  // at its loss scale

  std::vector<stats::Vitals> first(int64_t steps) const;
  void write(store::Writer& file, int64_t steps) const;  // the first so many
  // A checkpoint of format 1 or 2 has none, so they stay NaN up to there.
  void load(const store::Reader& file, int64_t steps);
  // Those from which steps depart, for a checkpoint.
  std::span<double> courses_to_load() { return tracker_.courses(); }
  std::span<const double> courses_to_save() const {
    return courses_before_last_.empty() ? tracker_.courses() : std::span(courses_before_last_);
  }

 private:
  std::vector<stats::Stack> stacks_;
  std::array<std::vector<double>, stats::kVitals.size()> values_;  // each [steps + 1]
  std::vector<double> scratch_;
  stats::DepartureTracker tracker_;
  std::vector<double> initial_stds_;  // as matrix_std, which an overflow at step 0 leaves unknown
  std::vector<double> courses_before_last_;
  int64_t last_step_;
};

}  // namespace depthscope::train
