// Applies the optimisers to one stage's parameters at a time, and shares that out between threads.
#pragma once

#include <atomic>
#include <optional>

#include "model/model.hpp"
#include "train/gradient_sums.hpp"
#include "train/parameter_groups.hpp"

namespace depthscope::train {

// A parameter is updated as soon as the backward pass has done its home stage, so the whole
// gradient never exists. Clipping needs the gradient's norm first, and so does loss scaling, which
// skips the update if that is not finite. There the updates wait for a second walk over the stages.
template <class T>
class Updater final : public Observer<T> {
 public:
  using Worker = autodiff::Worker<T>;
  using Stage = autodiff::Stage<T>;

  Updater(const RunOptions& options, const model::Model<T>& model, ParameterGroups<T>& groups,
          const model::ParameterStore<T>& store, const GradientSums<T>& sums, int max_threads);
  static int64_t bytes(const model::Model<T>& model, const ParameterGroups<T>& groups,
                       int max_threads);

  static bool waits_for_norm(const RunOptions& options) {
    return options.training.steps > 0 &&
           (options.training.clip > 0 || scales_loss(options.precision));
  }
  // The schedule counts all updates, and the optimiser only those that were not `skipped`.
  void begin_update(int64_t number, int64_t skipped = 0);
  void clip_to(double gradient_norm);
  // Makes that update at another rate, of weights and state that have been replaced meanwhile.
  void try_rate(double rate);

  bool changes_weights() const override { return true; }
  void before_gradients(const Visit<T>& at) override { store_.prefetch_state(at.worker, at.stage); }
  // Does the worker's part of updating the parameters that are at home in the stage.
  void gradients_done(const Visit<T>& at) override;
  void gradients_shared(const Visit<T>& at) override;
  // Of the stage's parameters, in a `shared` call. They are empty for one that was not updated.
  const SlabResults<optim::Change>& changes() const { return changes_; }

  // The last layer whose weights or state overflowed; −1 for one outside the blocks.
  std::optional<int64_t> failure() const;

 private:
  // The scheme's multipliers for each sublayer of a stage.
  struct Scales {
    std::array<double, model::kMaxSublayers> rate{1}, eps{1};
  };
  // At most this many workers update whole parameters. Few blocks have more matrices.
  static constexpr int kMostWholeWorkers = 11;
  static int64_t workspace_size(const model::Model<T>& model, const ParameterGroups<T>& groups);
  static int64_t embedding_slabs(const model::Model<T>& model) {
    const Architecture& architecture = model.stages().architecture();
    return std::ssize(architecture.stacks) * (architecture.vocab / autodiff::kSlabRows + 1);
  }

  bool updates(const model::Use<T>& use) const {
    return use.at_home && groups_.moves(use.parameter);
  }
  Scales scales_of(int64_t stage) const;
  optim::Update<T> whole_update(const Worker& worker, const model::Use<T>& use,
                                const Scales& scales) const;
  void update_own_slabs(const Worker& worker, int64_t stage, const model::Use<T>& use,
                        const Scales& scales);
  void balance(const Worker& worker, int64_t stage, const model::Use<T>& use);
  void gather_own_slabs(const Worker& worker, int64_t stage, const model::Use<T>& use);
  void update_whole_parameters(const Worker& worker, const Stage& stage, const Scales& scales);

  const TrainOptions& options_;
  const model::Model<T>& model_;
  ParameterGroups<T>& groups_;
  const model::ParameterStore<T>& store_;
  const GradientSums<T>& sums_;
  const bool measures_vectors_;  // of the blocks; all other parameters are always measured
  const int64_t workspace_size_;
  autodiff::Arena workspaces_;
  SlabResults<optim::Change> changes_;
  // For each stack's embedding: the slabs that the last update left alone, since they have had no
  // gradient and so no state.
  std::vector<uint8_t> resting_slabs_;
  std::atomic<int64_t> failure_ = -2;
  int64_t number_ = 0;
  double rate_ = 0, independent_decay_ = 0, clip_factor_ = 1, balance_rate_ = 0;
};

}  // namespace depthscope::train
