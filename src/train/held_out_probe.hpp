// The loss and the output on the held-out batch, and that loss without each block.
#pragma once

#include "train/probe.hpp"
#include "train/recording_observers.hpp"

namespace depthscope::train {

template <class T>
class HeldOutProbe final : public Probe<T> {
 public:
  HeldOutProbe(const RunOptions& options, const MicroBatches& batch,
               const model::ParameterStore<T>& weights, Recorder<T>& recorder)
      : batch_(batch),
        weights_(weights),
        recorder_(recorder),
        recording_(recorder),
        is_training_batch_(data::validation_split(options) == data::Split::train &&
                           options.model.dropout == 0) {}

  // Where the training pass computes the same, this observes that pass instead of making its own.
  Observer<T>* in_training_pass() {
    return is_training_batch_ && !recorder_.has_reader(stats::Reads::skipped_block) ? &recording_
                                                                                    : nullptr;
  }

  bool measure(const Crew& crew, Evaluator<T>& evaluator, const ProbedStep& step) override {
    using stats::Reads;
    const bool skips = recorder_.has_reader(Reads::skipped_block);
    const bool is_wanted = skips || recorder_.has_reader(Reads::validation_loss) ||
                           recorder_.has_reader(Reads::validation_output);
    if (!is_wanted || in_training_pass() != nullptr) return true;
    typename Evaluator<T>::SkippedBlock skipped;
    if (skips) {
      skipped = [this](const auto& info, const auto& losses) { recorder_.record(info, losses); };
    }
    const std::array<Observer<T>*, 1> observers{&recording_};
    const std::optional<Loss> loss =
        evaluator.loss(crew, {batch_, weights_, step.number, false, observers}, skipped);
    if (loss)
      recorder_.record(Reads::validation_loss, stats::ValidationLoss{loss->plain, loss->accuracy});
    return loss.has_value();
  }

 private:
  const MicroBatches& batch_;
  const model::ParameterStore<T>& weights_;
  Recorder<T>& recorder_;
  HeldOutRecording<T> recording_;
  bool is_training_batch_;
};

}  // namespace depthscope::train
