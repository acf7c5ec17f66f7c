// The vitals of every step of a run so far.
#pragma once

#include "stats/vitals.hpp"
#include "store/reader.hpp"
#include "train/history.hpp"

namespace depthscope::train {

class VitalsLog {
 public:
  VitalsLog(const RunOptions& options, const model::StageMap& stages);
  static int64_t bytes(const RunOptions& options, const model::StageMap& stages);

  // Takes them from the history's step in progress.
  void note(const History& history, bool has_gradient);

  std::vector<stats::Vitals> first(int64_t steps) const;
  void write(store::Writer& file, int64_t steps) const;  // the first so many
  // A checkpoint of format 1 or 2 has none, so they stay NaN up to there.
  void load(const store::Reader& file, int64_t steps);

 private:
  std::vector<stats::Stack> stacks_;
  std::array<std::vector<double>, stats::kVitals.size()> values_;  // each [steps + 1]
  std::vector<double> scratch_;
};

}  // namespace depthscope::train
