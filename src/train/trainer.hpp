// A Run in one precision. trainer.cpp computes its steps; trainer_files.cpp writes and resumes it.
#pragma once

#include <cmath>

#include "data/task.hpp"
#include "train/activation_saver.hpp"
#include "train/critical_rate_probe.hpp"
#include "train/expert_loads.hpp"
#include "train/held_out_probe.hpp"
#include "train/loss_scaler.hpp"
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
  double step_progress() const override { return progress_.done(); }
  void advance(int threads, const std::atomic<bool>& stop) override;

  std::string verdict() const override;
  double final_loss() const override;
  Course course() const override;
  void write_results(store::Writer& file) const override;
  void save_state(store::Writer& file) const override;
  void load_state(const store::Reader& file) override;
  void take_later_steps(const store::Reader& file) override;

 private:
  // The last step ends with a call for each held-out batch, so that it can take over idle threads.
  struct Evaluation {
    int64_t batches;
    double loss, accuracy;  // their sums
  };

  // Each returns false if it was stopped.
  bool train(const Crew& crew);
  // The forward and the backward pass. Sets the step's loss, and unless that fails its gradient
  // norm.
  bool differentiate(const Crew& crew, int scale_exponent, stats::Step& step);

  void evaluate_next_batch(Evaluation& evaluation, const Crew& crew);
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
  const int max_threads_;
  const MemoryPlan plan_;
  Evaluator<T> evaluator_;
  MicroBatches batch_, held_out_batch_;
  ParameterGroups<T> groups_;
  model::ParameterStore<T> parameters_;
  History history_;
  VitalsLog vitals_;
  Recorder<T> recorder_;
  LossScaler scaler_;
  std::unique_ptr<Float32Reference<T>> reference_;

  // The observers of a training step, in their order.
  GradientSums<T> sums_;
  GradientNorms<T> norms_;
  TrainingRecording<T> recording_;
  ExpertLoads<T> expert_loads_;
  ActivationSaver<T> saver_;
  Updater<T> updater_;
  UpdateRecording<T> update_recording_;
  StepProgress<T> progress_;

  HeldOutProbe<T> held_out_;
  std::optional<CriticalRateProbe<T>> critical_rate_;
  std::vector<Probe<T>*> probes_;

  mutable std::optional<data::LossLevels> levels_;  // which can take a pass over a whole text
  bool initialised_ = false;
  Failure failure_;
  std::optional<Evaluation> evaluation_;
  double eval_loss_ = std::nan(""), eval_accuracy_ = std::nan("");
  double seconds_ = 0;  // of timed_steps_ steps
  int64_t timed_steps_ = 0;
  int most_threads_ = 1;
};

}  // namespace depthscope::train
