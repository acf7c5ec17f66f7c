// Writes sublayers' outputs and gradients as the passes reach them, to one file for each step.
// docs/run-file.md has the layout.
#pragma once

#include <filesystem>
#include <memory>

#include "model/pass.hpp"
#include "store/writer.hpp"
#include "train/history.hpp"

namespace depthscope::train {

template <class T>
class ActivationSaver {
 public:
  using Worker = autodiff::Worker<T>;

  ActivationSaver(const RunOptions& options, const model::StageMap& stages,
                  std::filesystem::path folder);
  static int64_t bytes(const RunOptions& options, const model::StageMap& stages);
  // Of all the files of a run that stays finite.
  static double disk_bytes(const RunOptions& options, const model::StageMap& stages);

  // Starts the file of the step in progress, or starts it again, if that step is to be saved.
  bool begin_pass(const History& history);
  // If it is, every worker calls these, and the first writes all rows. A barrier must follow.
  void save_outputs(const Worker& worker, const model::Taps<T>& taps);
  void save_gradients(const Worker& worker, const model::Taps<T>& taps);
  void finish_step();

 private:
  // The chosen ones of a stage's sublayers, by their number in the block.
  std::vector<int> chosen_sublayers(const model::StageInfo& info) const;
  bool is_padding(const model::Taps<T>& taps, int64_t row) const;

  const RunOptions& options_;
  const model::StageMap& stages_;
  const std::filesystem::path folder_;
  std::unique_ptr<store::Writer> file_;
  std::vector<T> output_;
  std::vector<double> gradient_;  // wider than T, since it takes in the power of two beside it
};

}  // namespace depthscope::train
