#include "train/evaluator.hpp"

#include <cmath>
#include <numeric>

#include "train/model_pass.hpp"

namespace depthscope::train {

// Hands the chain's calls on to the observers. Each worker has one of its own.
template <class T>
class Evaluator<T>::Pass : public ModelPass<T> {
 public:
  using Worker = autodiff::Worker<T>;
  using Stage = autodiff::Stage<T>;

  Pass(Evaluator& evaluator, const model::Pass<T>& pass, Observers observers)
      : ModelPass<T>(evaluator.model_, pass),
        accumulated_(evaluator.accumulated_),
        observers_(observers),
        is_last_(pass.batch->micro.is_last()) {}

  const model::Pass<T>& settings() const { return this->pass_; }

  // Every worker calls this straight after the forward pass, whose value is `objective`.
  Loss loss(const Worker& worker, double objective) const {
    const autodiff::Tensor<T> losses = this->taps_.task_loss;
    double sum = 0;
    for (int64_t chunk = 0; chunk < worker.shape.chunks(); ++chunk) {
      const autodiff::Range rows = worker.shape.chunk(chunk);
      sum += std::accumulate(losses->row(rows.begin), losses->row(rows.end), 0.0);
    }
    const double correct = worker.index == 0 ? correct_targets() : 0;
    worker.barrier();  // the backward pass writes these rows again
    return {objective, this->taps_.loss_weight * sum, this->taps_.loss_weight * correct};
  }

  void tell(void (Observer<T>::*call)(const Visit<T>&), const Worker& worker, const Stage& stage) {
    for (Observer<T>* observer : observers_) (observer->*call)({worker, stage, this->taps_});
  }

  void look_ahead(const Worker& worker, const Stage& stage,
                  autodiff::Direction direction) override {
    if (direction == autodiff::Direction::backward && is_last_)
      tell(&Observer<T>::before_gradients, worker, stage);
    ModelPass<T>::look_ahead(worker, stage, direction);
  }
  void forward_done(const Worker& worker, const Stage& stage) override {
    tell(&Observer<T>::forward_done, worker, stage);
  }
  void forward_shared(const Worker& worker, const Stage& stage) override {
    tell(&Observer<T>::forward_shared, worker, stage);
    // Attention that is recomputed for the backward pass need not be measured again.
    if (stage.index() + 1 == this->model_.shape().stages) this->pass_.attention_heads = nullptr;
  }
  void backward_done(const Worker& worker, const Stage& stage) override {
    tell(&Observer<T>::backward_done, worker, stage);
    if (accumulated_) accumulated_->add(worker, stage);
    if (is_last_) tell(&Observer<T>::gradients_done, worker, stage);
  }
  void backward_shared(const Worker& worker, const Stage& stage) override {
    tell(&Observer<T>::backward_shared, worker, stage);
    if (is_last_) tell(&Observer<T>::gradients_shared, worker, stage);
  }

 private:
  double correct_targets() const {
    const autodiff::Tensor<T> logits = this->taps_.logits;
    if (logits == nullptr || logits->cols == 1) return std::nan("");
    double correct = 0;
    for (int64_t row = 0; row < logits->rows; ++row) {
      const int32_t target = this->pass_.batch->target[row];
      if (target < 0) continue;
      const T *const all = logits->row(row), *const own = all + target;
      const auto is_lower = [&](const T& other) { return other < *own || &other == own; };
      correct += std::all_of(all, all + logits->cols, is_lower) ? 1 : 0;
    }
    return correct;
  }

  std::optional<AccumulatedGradients<T>>& accumulated_;
  Observers observers_;
  bool is_last_;  // of the micro-batches
};

template <class T>
Evaluator<T>::Evaluator(const RunOptions& options, const model::Model<T>& model,
                        const std::string& isa, const autodiff::ChainPlan& plan, int max_threads)
    : model_(model),
      auxiliary_(options.training.auxiliary),
      team_(model.shape().rows, isa, max_threads),
      chain_(model.shape(), plan, max_threads) {
  team_.unbind_when_nested();
  if (options.data.accumulate > 1) accumulated_.emplace(model);
}

template <class T>
int64_t Evaluator<T>::bytes(const RunOptions& options, const model::Model<T>& model,
                            int max_threads) {
  return autodiff::Team<T>::bytes(max_threads) +
         (options.data.accumulate > 1 ? AccumulatedGradients<T>::bytes(model) : 0);
}

template <class T>
model::Pass<T> Evaluator<T>::begin_pass(const Request& request, const data::Batch& batch) {
  model::Pass<T> pass{.batch = &batch,
                      .parameters = &request.weights,
                      .step = request.step,
                      .training = request.training,
                      .auxiliary = request.training ? auxiliary_ : AuxiliaryLosses(),
                      .observes_input = false};
  if (accumulated_) accumulated_->begin_pass(batch);
  for (Observer<T>* observer : request.observers) observer->begin_pass(pass);
  return pass;
}

template <class T>
template <class Job>
std::optional<Loss> Evaluator<T>::add_up(const Crew& crew, const Request& request, const Job& job) {
  Loss total;
  for (const data::Batch& batch : request.batch.parts()) {
    const model::Pass<T> settings = begin_pass(request, batch);
    std::optional<Loss> part;
    team_.run(crew.threads, &crew.stop, [&](const autodiff::Worker<T>& worker) {
      Pass pass(*this, settings, request.observers);
      const std::optional<Loss> own = job(worker, pass, total.objective);
      if (worker.index == 0) part = own;
    });
    if (!part) return std::nullopt;
    total = {total.objective + part->objective, total.plain + part->plain,
             total.accuracy + part->accuracy};
  }
  return total;
}

// Follows a forward pass, whose value was `loss`, and starts from the inputs that it has kept.
template <class T>
bool Evaluator<T>::skip_each_block(const autodiff::Worker<T>& worker, model::Pass<T> pass,
                                   double loss, const SkippedBlock& skipped) {
  for (int64_t stage = model_.shape().stages; stage-- > 0;) {
    const model::StageInfo info = model_.stages().info(stage);
    if (info.part != model::Part::block) continue;
    // Later blocks expect this one's rows in `earlier`, so there it stays, with its branches muted.
    pass.muted_stage = stage;
    ModelPass<T> muted(model_, pass);
    const std::optional<double> without = model_.stages().has_bank()
                                              ? chain_.forward_from(worker, muted, stage)
                                              : chain_.forward_without(worker, muted, stage);
    if (!without) return false;
    if (worker.index == 0) skipped(info, {loss, *without});
  }
  return true;
}

template <class T>
std::optional<Loss> Evaluator<T>::loss(const Crew& crew, const Request& request,
                                       const SkippedBlock& skipped) {
  return add_up(crew, request,
                [&](const autodiff::Worker<T>& worker, Pass& pass, double) -> std::optional<Loss> {
                  const std::optional<double> value =
                      chain_.forward(worker, pass, skipped != nullptr);
                  if (!value) return std::nullopt;
                  const Loss loss = pass.loss(worker, *value);
                  if (skipped && !skip_each_block(worker, pass.settings(), *value, skipped))
                    return {};
                  return loss;
                });
}

template <class T>
std::optional<Loss> Evaluator<T>::gradient(const Crew& crew, const Request& request,
                                           int scale_exponent) {
  const bool changes_weights =
      std::ranges::any_of(request.observers, &Observer<T>::changes_weights);
  return add_up(
      crew, request,
      [&](const autodiff::Worker<T>& worker, Pass& pass, double earlier) -> std::optional<Loss> {
        const std::optional<double> value = chain_.forward(worker, pass, true);
        if (!value) return std::nullopt;
        const Loss loss = pass.loss(worker, *value);
        const bool has_failed = std::ranges::any_of(request.observers, [&](Observer<T>* observer) {
          return observer->has_seen_failure(earlier + *value);
        });
        const bool stoppable = !changes_weights || !pass.settings().batch->micro.is_last();
        if (!has_failed && !chain_.backward(worker, pass, stoppable, scale_exponent)) return {};
        return loss;
      });
}

template <class T>
void Evaluator<T>::visit_parameters(int threads, const Request& request) {
  const model::Pass<T> settings = begin_pass(request, request.batch.parts().back());
  team_.run(threads, nullptr, [&](const autodiff::Worker<T>& worker) {
    Pass pass(*this, settings, request.observers);
    for (int64_t index = 0; index < model_.shape().stages; ++index) {
      const autodiff::Stage<T>& stage = chain_.inspect(worker, pass, index);
      pass.tell(&Observer<T>::gradients_done, worker, stage);
      worker.barrier();
      pass.tell(&Observer<T>::gradients_shared, worker, stage);
    }
  });
}

template <class T>
void Evaluator<T>::draw_weights(int threads, const MicroBatches& batch,
                                const model::ParameterStore<T>& weights) {
  const data::Batch& any = batch.parts().front();
  team_.run(threads, nullptr, [&](const autodiff::Worker<T>& worker) {
    ModelPass<T> pass(model_, {&any, &weights});
    for (int64_t stage = 0; stage < model_.shape().stages; ++stage) {
      weights.initialise(worker, chain_.inspect(worker, pass, stage), any);
    }
  });
}

template class Evaluator<float>;
template class Evaluator<double>;

}  // namespace depthscope::train
