// Computes a model's loss or gradient on a batch, with any weights, and shows it to observers. It
// owns the threads and the activations' memory, and keeps nothing from one call to the next.
#pragma once

#include <functional>
#include <optional>

#include "autodiff/chain.hpp"
#include "train/accumulated_gradients.hpp"
#include "train/memory_plan.hpp"
#include "train/micro_batches.hpp"
#include "train/observer.hpp"

namespace depthscope::train {

// The threads of one call, and the flag that ends it early.
struct Crew {
  int threads;
  const std::atomic<bool>& stop;
};

struct Loss {
  double objective = 0;  // with the auxiliary losses
  double plain = 0;
  double accuracy = 0;  // NaN if the head does not keep its logits
};

template <class T>
class Evaluator {
 public:
  using Observers = std::span<Observer<T>* const>;
  struct Request {
    const MicroBatches& batch;
    const model::ParameterStore<T>& weights;
    int64_t step;
    bool training;  // with dropout and the auxiliary losses
    Observers observers = {};
  };
  // One micro-batch's part of the loss, with all blocks and without this one.
  using SkippedBlock = std::function<void(const model::StageInfo&, const stats::SkippedBlock&)>;

  Evaluator(const RunOptions& options, const model::Model<T>& model, const std::string& isa,
            const autodiff::ChainPlan& plan, int max_threads);
  // Besides those of its ChainPlan.
  static int64_t bytes(const RunOptions& options, const model::Model<T>& model, int max_threads);

  const kernels::Kernels<T>& kernels() const { return team_.kernels(); }

  // Each gives nothing if it was stopped.
  std::optional<Loss> loss(const Crew& crew, const Request& request,
                           const SkippedBlock& skipped = nullptr);
  // The gradient exists a stage at a time, for the observers, and is scaled by 2^scale_exponent.
  // There is none if an observer has seen the forward pass fail.
  std::optional<Loss> gradient(const Crew& crew, const Request& request, int scale_exponent = 0);

  // Computes nothing, but makes the observers' `gradients` calls at each stage. It cannot be
  // stopped.
  void visit_parameters(int threads, const Request& request);
  // Gives resident weights their initial values. Any batch will do.
  void draw_weights(int threads, const MicroBatches& batch,
                    const model::ParameterStore<T>& weights);

 private:
  class Pass;
  // job(worker, pass, objective of the earlier micro-batches) gives this micro-batch's part.
  template <class Job>
  std::optional<Loss> add_up(const Crew& crew, const Request& request, const Job& job);
  model::Pass<T> begin_pass(const Request& request, const data::Batch& batch);
  bool skip_each_block(const autodiff::Worker<T>& worker, model::Pass<T> pass, double loss,
                       const SkippedBlock& skipped);

  const model::Model<T>& model_;
  const AuxiliaryLosses auxiliary_;
  autodiff::Team<T> team_;
  autodiff::Chain<T> chain_;
  std::optional<AccumulatedGradients<T>> accumulated_;
};

}  // namespace depthscope::train
