// The passes that a run makes over its model. Each worker has pass objects of its own.
#pragma once

#include <atomic>
#include <numeric>
#include <optional>

#include "train/activation_saver.hpp"
#include "train/float32_reference.hpp"
#include "train/recorder.hpp"
#include "train/updater.hpp"

namespace depthscope::train {

// A forward pass on the held-out batch.
template <class T>
class ValidationPass : public ModelPass<T> {
 public:
  using Worker = autodiff::Worker<T>;
  using Stage = autodiff::Stage<T>;

  ValidationPass(const model::Model<T>& model, const model::Pass<T>& pass, Recorder<T>& recorder)
      : ModelPass<T>(model, pass), recorder_(recorder) {}

  void forward_done(const Worker& worker, const Stage& stage) override {
    recorder_.read_validation(worker, stage, this->taps_);
  }
  void forward_shared(const Worker& worker, const Stage& stage) override {
    recorder_.add_up_validation(worker, stage, this->taps_);
  }

 private:
  Recorder<T>& recorder_;
};

// What takes part in a training step.
template <class T>
struct Participants {
  GradientSums<T>& sums;
  GradientNorms<T>* norms;  // null, with the recorder, only to time a step without statistics
  Recorder<T>* recorder;
  Updater<T>* updater;  // null unless weights are updated during the backward pass
  std::atomic<double>& progress;
  bool validates = false;  // this pass stands for the one on the held-out batch too
  Float32Reference<T>* reference = nullptr;  // without one, the pass is its own reference
  ActivationSaver<T>* saver = nullptr;
};

// Forward and backward on a training batch.
template <class T>
class TrainingPass : public ModelPass<T> {
 public:
  using Worker = autodiff::Worker<T>;
  using Stage = autodiff::Stage<T>;

  TrainingPass(const model::Model<T>& model, const model::Pass<T>& pass,
               const Participants<T>& participants)
      : ModelPass<T>(model, pass), with_(participants) {
    if (with_.reference != nullptr) follower_.emplace(*with_.reference, model, pass);
  }

  // The loss without the z-loss. Every worker calls this straight after the forward pass, whose
  // value is `objective`.
  double plain_loss(const Worker& worker, double objective) const {
    const autodiff::Tensor<T> losses = this->taps_.unpenalised_loss;
    if (losses == nullptr) return objective;
    double sum = 0;
    for (int64_t chunk = 0; chunk < worker.shape.chunks(); ++chunk) {
      const autodiff::Range rows = worker.shape.chunk(chunk);
      sum += std::accumulate(losses->row(rows.begin), losses->row(rows.end), 0.0);
    }
    worker.barrier();  // the backward pass writes these rows again
    return this->taps_.loss_weight * sum;
  }

  void build(const Worker& worker, Stage& stage) override {
    const bool wanted = with_.recorder != nullptr && going_forward_;
    this->pass_.attention_heads = wanted ? with_.recorder->attention_heads() : nullptr;
    ModelPass<T>::build(worker, stage);
  }

  void look_ahead(const Worker& worker, const Stage& stage,
                  autodiff::Direction direction) override {
    if (with_.updater != nullptr && direction == autodiff::Direction::backward) {
      this->pass_.parameters->prefetch_state(worker, stage);
    }
    ModelPass<T>::look_ahead(worker, stage, direction);
  }

  void forward_done(const Worker& worker, const Stage& stage) override {
    if (with_.recorder != nullptr) {
      with_.recorder->read_forward(
          worker, stage, this->taps_,
          follower_ ? follower_->forward(worker, stage.index()) : this->taps_);
    }
    if (with_.validates) with_.recorder->read_validation(worker, stage, this->taps_);
    if (with_.saver != nullptr) with_.saver->save_outputs(worker, this->taps_);
  }

  void forward_shared(const Worker& worker, const Stage& stage) override {
    if (with_.recorder != nullptr) with_.recorder->add_up_forward(worker, stage, this->taps_);
    if (with_.validates) with_.recorder->add_up_validation(worker, stage, this->taps_);
    going_forward_ = stage.index() + 1 < this->model_.shape().stages;
    report(worker, kForwardShare * share_below(stage));
  }

  // The statistics come before the update, because they are of the weights that made the gradient.
  void backward_done(const Worker& worker, const Stage& stage) override {
    with_.sums.add(worker, stage);
    if (with_.recorder != nullptr) {
      with_.norms->measure_own_slabs(worker, stage);
      const bool follows =
          follower_ && with_.recorder->has_reader(stats::Reads::gradient_beside_float32);
      with_.recorder->read_backward(
          worker, stage, this->taps_,
          follows ? follower_->backward(worker, stage.index()) : this->taps_);
    }
    if (with_.saver != nullptr) with_.saver->save_gradients(worker, this->taps_);
    if (with_.updater != nullptr) with_.updater->update(worker, stage);
  }

  void backward_shared(const Worker& worker, const Stage& stage) override {
    if (with_.updater != nullptr) with_.updater->look_for_overflow(worker, stage);
    report(worker, 1 - (1 - kForwardShare) * share_below(stage));
    if (with_.recorder == nullptr) return;
    with_.norms->add_up(worker, stage);
    with_.recorder->add_up_backward(worker, stage, this->taps_, *with_.norms);
    if (with_.updater != nullptr)
      with_.recorder->add_up_changes(worker, stage, with_.updater->changes());
  }

 private:
  static constexpr double kForwardShare = 0.25;  // of a step's time

  double share_below(const Stage& stage) const {
    return double(stage.index()) / double(this->model_.shape().stages);
  }
  void report(const Worker& worker, double done) {
    if (worker.index == 0) with_.progress.store(done, std::memory_order_relaxed);
  }

  Participants<T> with_;
  std::optional<typename Float32Reference<T>::Follower> follower_;
  bool going_forward_ = true;
};

}  // namespace depthscope::train
