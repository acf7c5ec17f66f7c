// A Run in one precision. trainer.cpp computes its steps; trainer_files.cpp writes and resumes it.
#pragma once

#include <cmath>

#include "data/task.hpp"
#include "train/divergence.hpp"
#include "train/loss_scaler.hpp"
#include "train/memory_plan.hpp"
#include "train/passes.hpp"
#include "train/run.hpp"
#include "train/vitals_log.hpp"

namespace depthscope::train {

template <class T>
class Trainer final : public Run {
 public:
  Trainer(const RunOptions& options, const Resources& resources);

  int64_t steps_done() const override { return history_.steps_done(); }
  bool finished() const override { return failed() || steps_done() > options_.training.steps; }
  bool failed() const override { return static_cast<bool>(failure_); }
  double step_progress() const override { return progress_; }
  void advance(int threads, const std::atomic<bool>& stop) override;

  std::string verdict() const override;
  double final_loss() const override;
  Course course() const override;
  void write_results(store::Writer& file) const override;
  void save_state(store::Writer& file) const override;
  void load_state(const store::Reader& file) override;

 private:
  using Worker = autodiff::Worker<T>;
  // The last step ends with a call for each held-out batch, so that it can take over idle threads.
  struct Evaluation {
    int64_t batches;
    double total;
  };

  model::Pass<T> pass_on(const data::Batch& batch, bool training);
  void fill(data::Split split, int64_t index, data::Batch& batch) const;
  bool validates_while_training() const;
  bool skip_each_block(const Worker& worker, double loss);
  // Each returns false if it was stopped.
  bool validate(int threads, const std::atomic<bool>& stop);
  // The forward and the backward pass. Sets the step's loss, and unless that fails its gradient
  // norm.
  bool differentiate(int threads, const std::atomic<bool>& stop, int scale_exponent,
                     stats::Step& step);
  bool train(int threads, const std::atomic<bool>& stop);

  void evaluate_next_batch(Evaluation& evaluation, int threads, const std::atomic<bool>& stop);
  void finish_step();
  void initialise(int threads);
  std::optional<int64_t> overflow_in(const stats::Step& step) const;
  void update_by_norm(int threads, double gradient_norm);
  void fail(std::optional<int64_t> layer, const char* pass);
  const data::LossLevels& levels() const;
  std::span<const double> losses() const { return history_.finished(history_.basic("loss")); }

  const RunOptions options_;
  const model::Model<T> model_;
  const std::string isa_;
  const std::unique_ptr<data::Task> task_;
  autodiff::Team<T> team_;
  const MemoryPlan plan_;
  autodiff::Chain<T> chain_;
  std::optional<Float32Reference<T>> reference_;
  ParameterGroups<T> groups_;
  model::ParameterStore<T> parameters_;
  GradientSums<T> sums_;
  GradientNorms<T> norms_;
  Updater<T> updater_;
  History history_;
  VitalsLog vitals_;
  Recorder<T> recorder_;
  ActivationSaver<T> saver_;
  LossScaler scaler_;
  data::Batch batch_, validation_batch_;

  mutable std::optional<data::LossLevels> levels_;  // which can take a pass over a whole text
  bool initialised_ = false;
  Failure failure_;
  std::optional<Evaluation> evaluation_;
  double eval_loss_ = std::nan("");
  double seconds_ = 0;  // of timed_steps_ steps
  int64_t timed_steps_ = 0;
  int most_threads_ = 1;
  std::atomic<double> progress_ = 0;
};

}  // namespace depthscope::train
