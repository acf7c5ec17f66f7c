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
      max_threads_(std::max(resources.max_threads, 1)),
      plan_(plan_memory(options, model_, resources.budget_bytes, max_threads_)),
      evaluator_(options, model_, isa_, plan_.chain, max_threads_),
      batch_(options),
      held_out_batch_(options),
      groups_(options_.training),
      parameters_(model_.parameters(), options.seed, model::source_for(options),
                  groups_.state_tensors()),
      history_(options, model_.parameters(), resources.dense_steps),
      vitals_(options, model_.parameters()),
      recorder_(options, model_, history_, max_threads_),
      scaler_(options),
      reference_(plan_.reference
                     ? std::make_unique<Float32Reference<T>>(model_, *plan_.reference, max_threads_)
                     : nullptr),
      sums_(model_.parameters(), Updater<T>::waits_for_norm(options)),
      norms_(model_, sums_),
      recording_(recorder_, history_, norms_, reference_.get()),
      expert_loads_(model_.stages()),
      saver_(options_, model_.stages(), resources.activation_folder),
      updater_(options_, model_, groups_, parameters_, sums_, max_threads_),
      update_recording_(recorder_, updater_),
      progress_(model_.shape().stages),
      held_out_(options, held_out_batch_, parameters_, recorder_),
      probes_{&held_out_} {
  if (CriticalRateProbe<T>::is_needed(options)) {
    probes_.push_back(&critical_rate_.emplace(options_, model_, groups_, parameters_, history_,
                                              recorder_, max_threads_));
  }
  held_out_batch_.fill(*task_, data::validation_split(options), 0, model_);
}

template <class T>
void Trainer<T>::initialise(int threads) {
  if (std::exchange(initialised_, true) || parameters_.source() == model::Source::streamed) return;
  evaluator_.draw_weights(threads, held_out_batch_, parameters_);
}

template <class T>
void Trainer<T>::fail(std::optional<int64_t> layer, const char* pass) {
  if (layer && !failure_) failure_ = {steps_done(), *layer, pass};
}

template <class T>
void Trainer<T>::update_by_norm(int threads, double gradient_norm) {
  updater_.clip_to(gradient_norm);
  const std::array<Observer<T>*, 2> observers{&updater_, &update_recording_};
  evaluator_.visit_parameters(threads, {batch_, parameters_, steps_done(), false, observers});
}

template <class T>
bool Trainer<T>::differentiate(const Crew& crew, int scale_exponent, stats::Step& step) {
  const bool updates =
      steps_done() < options_.training.steps && !Updater<T>::waits_for_norm(options_);
  std::array<Observer<T>*, 9> observers{&sums_,
                                        &norms_,
                                        &recording_,
                                        options_.model.experts > 0 ? &expert_loads_ : nullptr,
                                        held_out_.in_training_pass(),
                                        saver_.is_due(history_) ? &saver_ : nullptr,
                                        updates ? &updater_ : nullptr,
                                        updates ? &update_recording_ : nullptr,
                                        &progress_};
  const auto end = std::remove(observers.begin(), observers.end(), nullptr);
  const std::optional<Loss> loss = evaluator_.gradient(
      crew, {batch_, parameters_, steps_done(), true, {observers.begin(), end}}, scale_exponent);
  if (!loss) return false;
  step.loss = loss->plain;
  if (held_out_.in_training_pass() != nullptr) {
    recorder_.record(stats::Reads::validation_loss,
                     stats::ValidationLoss{loss->plain, loss->accuracy});
  }
  fail(forward_failure(history_, loss->objective), "forward");
  if (!failure_) step.gradient_norm = norms_.total();
  return true;
}

template <class T>
std::optional<int64_t> Trainer<T>::overflow_in(const stats::Step& step) const {
  return failure_ ? std::nullopt : backward_failure(history_, step.gradient_norm);
}

template <class T>
bool Trainer<T>::train(const Crew& crew) {
  const TrainOptions& training = options_.training;
  const bool updates = steps_done() < training.steps;
  stats::Step step{std::nan(""), std::nan(""), std::nan("")};
  if (updates) {
    updater_.begin_update(steps_done() + 1, scaler_.skipped_updates());
    step.learning_rate = scheduled(training, steps_done() + 1, training.lr);
  }
  int exponent = scaler_.exponent();
  if (!differentiate(crew, exponent, step)) return false;

  step.loss_scale = std::ldexp(1.0, exponent);
  step.overflowed = overflow_in(step) && scaler_.tolerates_overflow(exponent);

  // A recorded step gets its statistics from the first lower scale that holds its gradient. That
  // leaves the run as it is. Only a step without an update, such as a probe's, takes that scale.
  stats::Step again = step;
  const bool repeats = scaler_.is_dynamic() && history_.due();
  while (repeats && overflow_in(again) && scaler_.tolerates_overflow(exponent)) {
    if (!differentiate(crew, --exponent, again)) return false;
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
      update_by_norm(crew.threads, step.gradient_norm);
    fail(updater_.failure(), "update");
  }
  if (updates) scaler_.finish_update(step.overflowed);
  recorder_.record(stats::Reads::step, step);
  expert_loads_.finish_step(recorder_, updates);
  vitals_.note(history_, step.overflowed);
  return true;
}

template <class T>
void Trainer<T>::evaluate_next_batch(Evaluation& evaluation, const Crew& crew) {
  batch_.fill(*task_, data::Split::eval, evaluation.batches, model_);
  const std::optional<Loss> loss =
      evaluator_.loss(crew, {batch_, parameters_, steps_done(), false});
  if (!loss) return;
  evaluation.loss += loss->plain;
  evaluation.accuracy += loss->accuracy;
  if (++evaluation.batches < data::eval_batches(options_)) return;
  const auto batches = double(evaluation.batches);
  eval_loss_ = evaluation.loss / batches;
  eval_accuracy_ = evaluation.accuracy / batches;
  finish_step();
}

template <class T>
void Trainer<T>::finish_step() {
  progress_.reset();
  history_.finish_step(history_.due() || failed());
}

template <class T>
void Trainer<T>::advance(int threads, const std::atomic<bool>& stop) {
  if (finished()) return;
  most_threads_ = std::max(most_threads_, std::min(threads, max_threads_));
  const Crew crew{threads, stop};
  if (evaluation_) return evaluate_next_batch(*evaluation_, crew);
  initialise(threads);
  const auto start = std::chrono::steady_clock::now();
  recorder_.begin_step();
  batch_.fill(*task_, data::Split::train, steps_done(), model_);
  const ProbedStep step{steps_done(), batch_, scaler_.skipped_updates(), scaler_.exponent()};
  for (Probe<T>* probe : probes_) {
    if (!probe->measure(crew, evaluator_, step)) return;
  }
  if (!train(crew)) return;
  const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
  saver_.finish_step();
  const bool judged =
      steps_done() == options_.training.steps && steps_done() >= stats::kStepsToJudge && !failure_;
  seconds_ += taken.count();
  ++timed_steps_;
  if (!judged) return finish_step();
  evaluation_ = Evaluation{0, 0, 0};
}

template <class T>
double Trainer<T>::final_loss() const {
  return failure_ ? std::nan("") : stats::final_loss_of(losses());
}

template <class T>
std::string Trainer<T>::verdict() const {
  if (failure_) return "diverged";
  return stats::verdict_of(
      {losses(), eval_loss_, levels().baseline, double(options_.data.batch * options_.data.seq)});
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
