#include "train/trainer.hpp"

#include <algorithm>
#include <chrono>
#include <limits>

#include "kernels/isa.hpp"
#include "stats/verdict.hpp"
#include "train/schedule.hpp"

namespace depthscope::train {

template <class T>
Trainer<T>::Trainer(const RunOptions& options, const Resources& resources)
    : options_(options),
      model_(options),
      isa_(isa_of(options, resources.isa)),
      task_(data::make_task(options)),
      team_(model_.shape().rows, isa_, resources.max_threads),
      plan_(plan_memory(options, model_, resources.budget_bytes, team_.max_threads())),
      chain_(model_.shape(), plan_.chain, team_.max_threads()),
      groups_(options.training),
      parameters_(model_.parameters(), options.seed, model::source_for(options),
                  groups_.state_tensors()),
      sums_(model_.parameters(), Updater<T>::waits_for_norm(options)),
      norms_(model_, sums_),
      updater_(options_, model_, groups_, parameters_, sums_, team_.max_threads()),
      history_(options, model_.stages()),
      vitals_(options, model_.stages()),
      recorder_(options, model_, history_, team_.max_threads()),
      saver_(options_, model_.stages(), resources.activation_folder),
      scaler_(options) {
  if (plan_.reference) reference_.emplace(model_, *plan_.reference, team_.max_threads());
  team_.unbind_when_nested();
  fill(data::validation_split(options), 0, validation_batch_);
}

template <class T>
void Trainer<T>::fill(data::Split split, int64_t index, data::Batch& batch) const {
  task_->fill(split, index, batch);
  model_.index_batch(batch);
}

// Where both passes would compute the same, one is enough.
template <class T>
bool Trainer<T>::validates_while_training() const {
  return data::validation_split(options_) == data::Split::train && options_.model.dropout == 0 &&
         !recorder_.needs_skipped_blocks();
}

template <class T>
model::Pass<T> Trainer<T>::pass_on(const data::Batch& batch, bool training) {
  return {.batch = &batch,
          .parameters = &parameters_,
          .step = steps_done(),
          .training = training,
          .z_loss = training ? options_.training.z_loss : 0,
          .streamed_squares = norms_.streamed_squares(),
          .observes_input = history_.due()};
}

template <class T>
void Trainer<T>::initialise(int threads) {
  if (std::exchange(initialised_, true) || parameters_.source() == model::Source::streamed) return;
  team_.run(threads, nullptr, [&](const Worker& worker) {
    ModelPass<T> pass(model_, pass_on(validation_batch_, false));
    for (int64_t stage = 0; stage < model_.shape().stages; ++stage) {
      parameters_.initialise(worker, chain_.inspect(worker, pass, stage), validation_batch_);
    }
  });
}

// Follows a validation pass, whose value was `loss`, and starts from the inputs that it has kept.
template <class T>
bool Trainer<T>::skip_each_block(const Worker& worker, double loss) {
  for (int64_t stage = model_.shape().stages; stage-- > 0;) {
    const model::StageInfo info = model_.stages().info(stage);
    if (info.part != model::Part::block) continue;
    // Later blocks expect this one's rows in `earlier`, so there it stays, with its branches muted.
    model::Pass<T> muted = pass_on(validation_batch_, false);
    muted.muted_stage = stage;
    ModelPass<T> pass(model_, muted);
    const std::optional<double> without = model_.stages().has_bank()
                                              ? chain_.forward_from(worker, pass, stage)
                                              : chain_.forward_without(worker, pass, stage);
    if (!without) return false;
    if (worker.index != 0) continue;
    recorder_.record(stats::Reads::skipped_block, stats::SkippedBlock{loss, *without},
                     {info.first_layer, info.first_layer + info.sublayers});
  }
  return true;
}

template <class T>
bool Trainer<T>::validate(int threads, const std::atomic<bool>& stop) {
  std::optional<double> loss;
  team_.run(threads, &stop, [&](const Worker& worker) {
    ValidationPass<T> pass(model_, pass_on(validation_batch_, false), recorder_);
    const bool skips = recorder_.needs_skipped_blocks();
    const std::optional<double> value = chain_.forward(worker, pass, skips);
    if (value && skips && !skip_each_block(worker, *value)) return;
    if (worker.index == 0) loss = value;
  });
  if (loss) recorder_.record(stats::Reads::validation_loss, stats::ValidationLoss{*loss});
  return loss.has_value();
}

template <class T>
void Trainer<T>::fail(std::optional<int64_t> layer, const char* pass) {
  if (layer && !failure_) failure_ = {steps_done(), *layer, pass};
}

template <class T>
void Trainer<T>::update_by_norm(int threads, double gradient_norm) {
  updater_.clip_to(gradient_norm);
  team_.run(threads, nullptr, [&](const Worker& worker) {
    ModelPass<T> pass(model_, pass_on(batch_, false));
    for (int64_t index = 0; index < model_.shape().stages; ++index) {
      const autodiff::Stage<T>& stage = chain_.inspect(worker, pass, index);
      updater_.update(worker, stage);
      worker.barrier();
      updater_.look_for_overflow(worker, stage);
      recorder_.add_up_changes(worker, stage, updater_.changes());
    }
  });
}

template <class T>
bool Trainer<T>::differentiate(int threads, const std::atomic<bool>& stop, int scale_exponent,
                               stats::Step& step) {
  // An update cannot be taken back, so a backward pass that makes it cannot be stopped.
  const bool updates =
      steps_done() < options_.training.steps && !Updater<T>::waits_for_norm(options_);
  Float32Reference<T>* const reference = reference_ && history_.due() ? &*reference_ : nullptr;
  ActivationSaver<T>* const saver = saver_.begin_pass(history_) ? &saver_ : nullptr;
  sums_.begin_step();
  std::optional<double> objective;
  team_.run(threads, &stop, [&](const Worker& worker) {
    TrainingPass<T> pass(model_, pass_on(batch_, true),
                         {sums_, &norms_, &recorder_, updates ? &updater_ : nullptr, progress_,
                          validates_while_training(), reference, saver});
    const std::optional<double> value = chain_.forward(worker, pass, true);
    if (!value) return;
    const double loss = pass.plain_loss(worker, *value);
    if (!forward_failure(history_, *value) &&
        !chain_.backward(worker, pass, !updates, scale_exponent))
      return;
    if (worker.index != 0) return;
    objective = value;
    step.loss = loss;
  });
  if (!objective) return false;
  fail(forward_failure(history_, *objective), "forward");
  if (!failure_) step.gradient_norm = norms_.total();
  return true;
}

template <class T>
std::optional<int64_t> Trainer<T>::overflow_in(const stats::Step& step) const {
  return failure_ ? std::nullopt : backward_failure(history_, step.gradient_norm);
}

template <class T>
bool Trainer<T>::train(int threads, const std::atomic<bool>& stop) {
  const TrainOptions& training = options_.training;
  const bool updates = steps_done() < training.steps;
  stats::Step step{std::nan(""), std::nan(""), std::nan("")};
  if (updates) {
    updater_.begin_update(steps_done() + 1, scaler_.skipped_updates());
    step.learning_rate = scheduled(training, steps_done() + 1, training.lr);
  }
  fill(data::Split::train, steps_done(), batch_);
  int exponent = scaler_.exponent();
  if (!differentiate(threads, stop, exponent, step)) return false;
  if (validates_while_training()) {
    recorder_.record(stats::Reads::validation_loss, stats::ValidationLoss{step.loss});
  }
  step.loss_scale = std::ldexp(1.0, exponent);
  step.overflowed = overflow_in(step) && scaler_.tolerates_overflow(exponent);

  // A recorded step gets its statistics from the first lower scale that holds its gradient. That
  // leaves the run as it is. Only a step without an update, such as a probe's, takes that scale.
  stats::Step again = step;
  const bool repeats = scaler_.is_dynamic() && history_.due();
  while (repeats && overflow_in(again) && scaler_.tolerates_overflow(exponent)) {
    if (!differentiate(threads, stop, --exponent, again)) return false;
  }
  if (repeats && !updates) {
    step = {step.loss, again.gradient_norm, step.learning_rate, std::ldexp(1.0, exponent)};
  }

  if (failure_ || (step.overflowed && overflow_in(again))) recorder_.skip_backward();
  if (step.overflowed) {
    step.gradient_norm = std::numeric_limits<double>::infinity();
    recorder_.skip_update();
  } else if (!failure_) {
    fail(overflow_in(step), "backward");
    if (updates && Updater<T>::waits_for_norm(options_) && !failure_)
      update_by_norm(threads, step.gradient_norm);
    fail(updater_.failure(), "update");
  }
  if (updates) scaler_.finish_update(step.overflowed);
  recorder_.record(stats::Reads::step, step);
  // After an overflow, only the steps that every run records are sure to have been repeated.
  vitals_.note(history_, !step.overflowed || steps_done() <= 1 || !updates);
  return true;
}

template <class T>
void Trainer<T>::evaluate_next_batch(Evaluation& evaluation, int threads,
                                     const std::atomic<bool>& stop) {
  fill(data::Split::eval, evaluation.batches, batch_);
  std::optional<double> loss;
  team_.run(threads, &stop, [&](const Worker& worker) {
    ModelPass<T> pass(model_, pass_on(batch_, false));
    const std::optional<double> value = chain_.forward(worker, pass, false);
    if (worker.index == 0) loss = value;
  });
  if (!loss) return;
  evaluation.total += *loss;
  if (++evaluation.batches < stats::kEvalBatches) return;
  eval_loss_ = evaluation.total / stats::kEvalBatches;
  finish_step();
}

template <class T>
void Trainer<T>::finish_step() {
  progress_ = 0;
  history_.finish_step(history_.due() || failed());
}

template <class T>
void Trainer<T>::advance(int threads, const std::atomic<bool>& stop) {
  if (finished()) return;
  most_threads_ = std::max(most_threads_, std::min(threads, team_.max_threads()));
  if (evaluation_) return evaluate_next_batch(*evaluation_, threads, stop);
  initialise(threads);
  const auto start = std::chrono::steady_clock::now();
  recorder_.begin_step();
  const bool needs_pass = recorder_.needs_validation_pass() && !validates_while_training();
  if (needs_pass && !validate(threads, stop)) return;
  if (!train(threads, stop)) return;
  const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
  saver_.finish_step();
  const bool judged =
      steps_done() == options_.training.steps && steps_done() >= stats::kStepsToJudge && !failure_;
  seconds_ += taken.count();
  ++timed_steps_;
  if (!judged) return finish_step();
  evaluation_ = Evaluation{0, 0};
}

template <class T>
double Trainer<T>::final_loss() const {
  return failure_ ? std::nan("") : stats::final_loss_of(losses());
}

template <class T>
std::string Trainer<T>::verdict() const {
  if (failure_) return "diverged";
  return stats::verdict_of(
      {losses(), eval_loss_, levels().baseline, double(model_.shape().rows.count())});
}

template <class T>
Course Trainer<T>::course() const {
  return {{losses().begin(), losses().end()},
          vitals_.first(steps_done()),
          levels().baseline,
          levels().one_token};
}

template <class T>
const data::LossLevels& Trainer<T>::levels() const {
  if (!levels_) levels_ = task_->levels();
  return *levels_;
}

template class Trainer<float>;
template class Trainer<double>;

std::string isa_of(const RunOptions& options, const std::string& chosen) {
  const std::string isa = chosen.empty() ? kernels::isa_names().front() : chosen;
  const bool has_pairs = formats_of(options.precision).products == kernels::NumberFormat::bfloat16;
  return has_pairs ? isa : kernels::without_pairs(isa);
}

std::unique_ptr<Run> Run::create(const RunOptions& options, const Resources& resources) {
  if (options.precision != Precision::float64)
    return std::make_unique<Trainer<float>>(options, resources);
  return std::make_unique<Trainer<double>>(options, resources);
}

}  // namespace depthscope::train
