#include "train/trainer.hpp"

#include <algorithm>
#include <chrono>
#include <numeric>

#include "kernels/isa.hpp"

namespace depthscope::train {

template <class T>
Trainer<T>::Trainer(const RunOptions& options, const Resources& resources)
    : network_(options),
      options_(network_.blueprint().options()),
      isa_(resources.isa.empty() ? kernels::isa_names().front() : resources.isa),
      task_(make_task(options)),
      team_(network_.shape().rows, isa_, resources.max_threads),
      chain_(network_.shape(),
             plan_memory(network_, resources.budget_bytes, team_.max_threads()).chain,
             team_.max_threads()),
      weights_(streams_weights(options) ? 0 : network_.elements() * sizeof(T)),
      updater_(network_),
      history_(network_.blueprint()),
      recorder_(network_, history_, team_.max_threads()),
      first_head_input_(options.record.stats.model_update
                            ? network_.shape().rows.count() * options.model.width
                            : 0),
      change_squares_(network_.shape().rows.chunks()) {
  team_.unbind_when_nested();
  task_->fill(Split::probe, 0, probe_batch_);
}

template <class T>
model::Pass<T> Trainer<T>::pass_on(const model::Batch& batch, bool training) const {
  return {
      .batch = &batch, .weights = weights_.data<T>(), .step = rows_done(), .training = training};
}

template <class T>
void Trainer<T>::initialise(int threads) {
  if (std::exchange(initialised_, true) || streams_weights(options_)) return;
  team_.run(threads, nullptr, [&](const Worker& worker) {
    ModelPass<T> pass(network_, pass_on(probe_batch_, false));
    for (int64_t stage = 0; stage < network_.shape().stages; ++stage) {
      network_.initialise(worker, chain_.inspect(worker, pass, stage));
    }
  });
}

template <class T>
void Trainer<T>::compare_head_input(const Worker& worker, const model::Taps<T>& taps) {
  const int64_t width = options_.model.width;
  for (int64_t chunk = worker.chunks.begin; chunk < worker.chunks.end; ++chunk) {
    const autodiff::Range rows = worker.shape.unpadded_chunk(chunk, taps.lengths);
    const T* const now = taps.head_input->row(rows.begin);
    T* const first = first_head_input_.data() + rows.begin * width;
    if (rows_done() == 0) std::copy_n(now, rows.size() * width, first);
    change_squares_[chunk] =
        std::inner_product(now, now + rows.size() * width, first, 0.0, std::plus(),
                           [](double a, double b) { return (a - b) * (a - b); });
  }
}

template <class T>
bool Trainer<T>::probe(int threads, const std::atomic<bool>& stop) {
  std::optional<double> loss;
  team_.run(threads, &stop, [&](const Worker& worker) {
    ModelPass<T> pass(network_, pass_on(probe_batch_, false));
    const std::optional<double> value = chain_.forward(worker, pass, false);
    if (value && history_.has(Statistic::model_update)) compare_head_input(worker, pass.taps());
    if (worker.index == 0) loss = value;
  });
  if (!loss) return false;
  std::ranges::fill(history_.current(Statistic::probe_loss), *loss);
  const std::vector<int32_t>& lengths = probe_batch_.input_length;
  const int64_t tokens = lengths.empty()
                             ? network_.shape().rows.count()
                             : std::accumulate(lengths.begin(), lengths.end(), int64_t{0});
  const double squares = std::accumulate(change_squares_.begin(), change_squares_.end(), 0.0);
  std::ranges::fill(history_.current(Statistic::model_update),
                    std::sqrt(squares / double(tokens * options_.model.width)));
  return true;
}

template <class T>
void Trainer<T>::fail(std::optional<int64_t> layer, const char* pass) {
  if (layer && !failure_) failure_ = {rows_done(), *layer, pass};
}

template <class T>
void Trainer<T>::apply_held_back(int threads) {
  updater_.clip_to(history_.current(Statistic::grad_norm)[0]);
  team_.run(threads, nullptr, [&](const Worker& worker) {
    ModelPass<T> pass(network_, pass_on(batch_, false));
    for (int64_t index = 0; index < network_.shape().stages; ++index) {
      const autodiff::Stage<T>& stage = chain_.inspect(worker, pass, index);
      updater_.update(worker, stage);
      worker.barrier();
      updater_.add_up(worker, stage);
    }
  });
}

template <class T>
bool Trainer<T>::train(int threads, const std::atomic<bool>& stop) {
  const bool updating = rows_done() < options_.training.steps;
  if (updating) {
    updater_.begin_update(rows_done() + 1);
    history_.current(Statistic::step_lr)[0] = scheduled_rate(options_.training, rows_done() + 1);
  }
  if (history_.due() && history_.has(Statistic::update_ratio)) {
    std::ranges::copy(updater_.update_ratios(), history_.current(Statistic::update_ratio).begin());
  }
  task_->fill(Split::train, rows_done(), batch_);
  recorder_.begin_row();
  bool done = false;
  team_.run(threads, &stop, [&](const Worker& worker) {
    TrainingPass<T> pass(network_, pass_on(batch_, true), &recorder_,
                         updating ? &updater_ : nullptr, progress_);
    const std::optional<double> loss = chain_.forward(worker, pass, true);
    if (!loss) return;
    const bool finite = std::isfinite(*loss) && recorder_.forward_finite();
    if (finite && !chain_.backward(worker, pass, !updating || updater_.holds_back())) return;
    if (worker.index != 0) return;
    history_.current(Statistic::loss)[0] = *loss;
    done = true;
  });
  if (!done) return false;

  fail(recorder_.forward_failure(), "forward");
  if (failure_) {
    recorder_.skip_backward();
    return true;
  }
  history_.current(Statistic::grad_norm)[0] = recorder_.gradient_norm();
  fail(recorder_.backward_failure(), "backward");
  if (updating && updater_.holds_back() && !failure_) apply_held_back(threads);
  fail(updater_.failure(), "update");
  return true;
}

template <class T>
bool Trainer<T>::evaluate(int threads, const std::atomic<bool>& stop) {
  double total = 0;
  for (int64_t index = 0; index < kEvalBatches; ++index) {
    task_->fill(Split::eval, index, batch_);
    std::optional<double> loss;
    team_.run(threads, &stop, [&](const Worker& worker) {
      ModelPass<T> pass(network_, pass_on(batch_, false));
      const std::optional<double> value = chain_.forward(worker, pass, false);
      if (worker.index == 0) loss = value;
    });
    if (!loss) return false;
    total += *loss;
  }
  eval_loss_ = total / kEvalBatches;
  return true;
}

template <class T>
void Trainer<T>::advance(int threads, const std::atomic<bool>& stop) {
  if (finished()) return;
  most_threads_ = std::max(most_threads_, std::min(threads, team_.max_threads()));
  initialise(threads);
  const auto start = std::chrono::steady_clock::now();
  if (history_.due() && uses_probe_batch(options_) && !probe(threads, stop)) return;
  if (!train(threads, stop)) return;
  const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
  const bool judged =
      rows_done() == options_.training.steps && rows_done() >= kStepsToJudge && !failure_;
  if (judged && !evaluate(threads, stop)) return;
  seconds_ += taken.count();
  ++timed_rows_;
  progress_ = 0;
  history_.finish_row(history_.due() || failed());
}

template <class T>
double Trainer<T>::final_loss() const {
  return failure_ ? std::nan("") : final_loss_of(history_.finished(Statistic::loss));
}

template <class T>
std::string Trainer<T>::verdict() const {
  return failure_ ? "diverged"
                  : verdict_of(history_.finished(Statistic::loss), task_->levels().baseline);
}

template class Trainer<float>;
template class Trainer<double>;

std::unique_ptr<Run> Run::create(const RunOptions& options, const Resources& resources) {
  if (options.precision == Precision::float32)
    return std::make_unique<Trainer<float>>(options, resources);
  return std::make_unique<Trainer<double>>(options, resources);
}

}  // namespace depthscope::train
