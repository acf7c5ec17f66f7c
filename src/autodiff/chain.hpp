// Forward and backward passes over any number of stages, in the memory of a ChainPlan. The results
// have the same bits under every plan and for any number of workers.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "autodiff/chain_plan.hpp"
#include "autodiff/gradient_range.hpp"
#include "autodiff/loss_sum.hpp"
#include "autodiff/stream_sets.hpp"

namespace depthscope::autodiff {

// Every worker of a team calls the same members in the same order.
template <class T>
class Chain {
 public:
  // How far one worker has come in a forward and a backward pass.
  struct Walk {
    struct Carried {
      bool present = false;
      int exponent = 0;
    };
    int64_t kept_bytes = 0;
    std::optional<double> loss = std::nullopt;
    int loss_scale_exponent = 0;
    bool differentiates_parameters = true;  // else their gradients are left undefined
    std::array<Carried, kMaxPorts> gradients = {};
  };

  Chain(const ChainShape& shape, const ChainPlan& plan, int max_threads);

  // The loss, or nothing if the team was asked to stop. backward() may follow only `for_backward`.
  std::optional<double> forward(const Worker<T>& worker, StageVisitor<T>& visitor,
                                bool for_backward);
  // Returns false if it was `stoppable` and stopped. Gradients are carried between stages with a
  // power of two for each stream, so their size is not bound by the range of T. With 16-bit
  // products they are not, so that they underflow and overflow as on any hardware, nor with a bank,
  // whose readers must agree on the power. They all carry the loss scale, 2^loss_scale_exponent.
  bool backward(const Worker<T>& worker, StageVisitor<T>& visitor, bool stoppable,
                int loss_scale_exponent = 0);
  // The same a stage at a time, so that one chain can keep step with another. One walk goes through
  // all stages and back. Each call returns false if it was stopped.
  bool forward_stage(const Worker<T>& worker, StageVisitor<T>& visitor, int64_t index,
                     bool for_backward, Walk& walk);
  bool backward_stage(const Worker<T>& worker, StageVisitor<T>& visitor, int64_t index,
                      bool stoppable, Walk& walk);
  // The last stage's loss if stage `skipped` hands on its input unchanged. It starts from the
  // inputs that a forward pass `for_backward` has kept, and can be repeated for ever earlier
  // stages. The skipped stage must hand on the streams that it receives, and nothing else.
  std::optional<double> forward_without(const Worker<T>& worker, StageVisitor<T>& visitor,
                                        int64_t skipped);
  // Likewise, but the stage runs, in whatever form the visitor now builds it.
  std::optional<double> forward_from(const Worker<T>& worker, StageVisitor<T>& visitor,
                                     int64_t changed);
  // Records a stage and shares out its parameters, without computing anything.
  const Stage<T>& inspect(const Worker<T>& worker, StageVisitor<T>& visitor, int64_t index);

 private:
  using Carried = typename Walk::Carried;
  using Side = typename StreamSets<T>::Side;

  int64_t input_set(int64_t stage) const;
  int64_t passing_set(int64_t stage) const;
  struct Sets {
    int64_t in, out;
  };
  Sets sets_of(int64_t stage, bool for_backward) const;
  Stage<T>& record(const Worker<T>& worker, StageVisitor<T>& visitor, int64_t index, Sets sets);
  void load_streams(const Worker<T>& worker, const Stage<T>& stage, int64_t set, Side side) const;
  void compute(const Worker<T>& worker, StageVisitor<T>& visitor, Stage<T>& stage, Sets sets,
               bool for_backward);
  Footprint place(Stage<T>& stage, std::optional<int64_t> kept_offset);
  int64_t keep_products(Stage<T>& stage, int64_t kept_offset);
  void look_ahead(const Worker<T>& worker, StageVisitor<T>& visitor, const Stage<T>& stage,
                  Direction direction, int64_t kept_bytes);
  void prepare(const Worker<T>& worker, StageVisitor<T>& visitor, Stage<T>& stage);
  std::optional<double> forward_again(const Worker<T>& worker, StageVisitor<T>& visitor,
                                      int64_t changed, bool skips);
  void clear_bank_gradients(const Worker<T>& worker) const;
  void differentiate(const Worker<T>& worker, Stage<T>& stage, Walk& walk);

  ChainShape shape_;
  ChainPlan plan_;
  // Scratch, one stage's saved values, what is published, streams, the bank, kept activations.
  Arena arena_;
  std::byte *saved_, *published_;
  StreamSets<T> streams_;
  std::byte* kept_;
  Bank<T> bank_;
  LossSum<T> loss_;
  GradientRange<T> range_;
  int64_t kept_end_ = 0;
  std::vector<std::unique_ptr<Stage<T>>> stages_;  // one a worker
};

}  // namespace depthscope::autodiff
