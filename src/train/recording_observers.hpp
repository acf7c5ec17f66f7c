// The Recorder's part in each kind of pass.
#pragma once

#include "train/divergence.hpp"
#include "train/float32_reference.hpp"
#include "train/recorder.hpp"
#include "train/updater.hpp"

namespace depthscope::train {

// On the held-out batch.
template <class T>
class HeldOutRecording final : public Observer<T> {
 public:
  explicit HeldOutRecording(Recorder<T>& recorder) : recorder_(recorder) {}

  void begin_pass(model::Pass<T>& pass) override { recorder_.begin_pass(pass.batch->micro); }
  void forward_done(const Visit<T>& at) override { recorder_.read_validation(at); }
  void forward_shared(const Visit<T>& at) override { recorder_.add_up_validation(at); }

 private:
  Recorder<T>& recorder_;
};

// On the training batch. It comes after the GradientNorms, and before the Updater, since the
// statistics are of the weights that made the gradient.
template <class T>
class TrainingRecording final : public Observer<T> {
 public:
  // Without a `reference`, the pass is its own.
  TrainingRecording(Recorder<T>& recorder, const History& history, const GradientNorms<T>& norms,
                    Float32Reference<T>* reference)
      : recorder_(recorder), history_(history), norms_(norms), reference_(reference) {}

  void begin_pass(model::Pass<T>& pass) override {
    recorder_.begin_pass(pass.batch->micro);
    pass.observes_input = history_.due();
    is_followed_ = reference_ != nullptr && history_.due();
    if (is_followed_) reference_->begin_pass(pass);
    pass.attention_heads = recorder_.attention_heads();
  }

  void forward_done(const Visit<T>& at) override {
    recorder_.read_forward(
        at, is_followed_ ? reference_->forward(at.worker, at.stage.index()) : at.taps);
  }
  void forward_shared(const Visit<T>& at) override { recorder_.add_up_forward(at); }
  bool has_seen_failure(double objective) const override {
    return forward_failure(history_, objective).has_value();
  }

  void backward_done(const Visit<T>& at) override {
    const bool follows =
        is_followed_ && recorder_.has_reader(stats::Reads::gradient_beside_float32);
    recorder_.read_backward(at,
                            follows ? reference_->backward(at.worker, at.stage.index()) : at.taps);
  }
  void backward_shared(const Visit<T>& at) override { recorder_.add_up_backward(at); }

  void gradients_done(const Visit<T>& at) override { recorder_.read_weights(at); }
  void gradients_shared(const Visit<T>& at) override { recorder_.add_up_gradients(at, norms_); }

 private:
  Recorder<T>& recorder_;
  const History& history_;
  const GradientNorms<T>& norms_;
  Float32Reference<T>* reference_;
  bool is_followed_ = false;
};

// Beside the Updater.
template <class T>
class UpdateRecording final : public Observer<T> {
 public:
  UpdateRecording(Recorder<T>& recorder, const Updater<T>& updater)
      : recorder_(recorder), updater_(updater) {}

  void begin_pass(model::Pass<T>& /*pass*/) override {
    recorder_.begin_outer_totals(stats::Reads::changes);
  }
  void gradients_shared(const Visit<T>& at) override {
    recorder_.add_up_changes(at, updater_.changes());
  }

 private:
  Recorder<T>& recorder_;
  const Updater<T>& updater_;
};

// The share of a training step that is done, which any thread may read.
template <class T>
class StepProgress final : public Observer<T> {
 public:
  explicit StepProgress(int64_t stages) : stages_(double(stages)) {}

  double done() const { return done_; }
  void reset() { done_ = 0; }

  void begin_pass(model::Pass<T>& pass) override { micro_ = pass.batch->micro; }
  void forward_shared(const Visit<T>& at) override { report(at, kForwardShare * share_below(at)); }
  void backward_shared(const Visit<T>& at) override {
    report(at, 1 - (1 - kForwardShare) * share_below(at));
  }

 private:
  static constexpr double kForwardShare = 0.25;  // of a step's time

  double share_below(const Visit<T>& at) const { return double(at.stage.index()) / stages_; }
  void report(const Visit<T>& at, double of_pass) {
    if (at.worker.index != 0) return;
    done_.store((double(micro_.index) + of_pass) / double(micro_.count), std::memory_order_relaxed);
  }

  double stages_;
  data::MicroBatch micro_;
  std::atomic<double> done_ = 0;
};

}  // namespace depthscope::train
