// Writes sublayers' outputs and gradients as the passes reach them, to one file for each step.
// docs/run-file.md has the layout.
#pragma once

#include <filesystem>
#include <memory>

#include "store/writer.hpp"
#include "train/history.hpp"
#include "train/observer.hpp"

namespace depthscope::train {

template <class T>
class ActivationSaver final : public Observer<T> {
 public:
  ActivationSaver(const RunOptions& options, const model::StageMap& stages,
                  std::filesystem::path folder);
  static int64_t bytes(const RunOptions& options, const model::StageMap& stages);
  // Of all the files of a run that stays finite.
  static double disk_bytes(const RunOptions& options, const model::StageMap& stages);

  // Whether the step in progress is to be saved. Without a folder, none is.
  bool is_due(const History& history) const;
  // Starts that step's file, or starts it again.
  void begin_pass(model::Pass<T>& pass) override;
  // The first worker writes all rows.
  void forward_done(const Visit<T>& at) override;
  void backward_done(const Visit<T>& at) override;
  void finish_step();

 private:
  // The chosen ones of a stage's sublayers, by their number in the block.
  std::vector<int> chosen_sublayers(const model::StageInfo& info) const;

  const RunOptions& options_;
  const model::StageMap& stages_;
  const std::filesystem::path folder_;
  std::unique_ptr<store::Writer> file_;
  std::vector<T> output_;
  std::vector<double> gradient_;  // wider than T, since it takes in the power of two beside it
};

}  // namespace depthscope::train
