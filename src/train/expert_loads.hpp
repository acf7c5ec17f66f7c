// How many tokens each expert gets in a step, and how long it has gone without one.
#pragma once

#include <numeric>

#include "train/recorder.hpp"

namespace depthscope::train {

template <class T>
class ExpertLoads final : public Observer<T> {
 public:
  explicit ExpertLoads(const model::StageMap& stages)
      : experts_(stages.architecture().experts),
        top_k_(double(stages.architecture().top_k)),
        loads_(stages.layers() * experts_),
        missed_(size(stages)),
        missed_now_(missed_.size()) {}

  static int64_t bytes(const model::StageMap& stages) { return 3 * size(stages) * sizeof(double); }

  void begin_pass(model::Pass<T>& pass) override {
    if (pass.batch->micro.is_first()) std::ranges::fill(loads_, 0);
  }

  void forward_done(const Visit<T>& at) override {
    for (int i = 0; at.worker.index == 0 && i < at.taps.info.sublayers; ++i) {
      const autodiff::Routing<T>& routing = at.taps.sublayers[i].routing;
      for (int64_t expert = 0; routing.table != nullptr && expert < experts_; ++expert)
        loads_[(at.taps.info.first_layer + i) * experts_ + expert] += routing.loads()[expert];
    }
  }

  // After the pass. A step without an update leaves no trace, since a longer run repeats it.
  void finish_step(Recorder<T>& recorder, bool has_updated) {
    missed_now_ = missed_;
    for (int64_t layer = 0; layer * experts_ < std::ssize(loads_); ++layer) {
      const auto loads = std::span<const double>(loads_).subspan(layer * experts_, experts_);
      const double fair = std::accumulate(loads.begin(), loads.end(), 0.0) / double(experts_);
      if (fair == 0) continue;
      const auto missed = std::span(missed_now_).subspan(layer * (experts_ + 1), experts_ + 1);
      for (int64_t i = 0; i < experts_; ++i) missed[i] = loads[i] > 0 ? 0 : missed[i] + fair;
      missed.back() += fair;
      recorder.record(stats::Reads::expert_use,
                      stats::ExpertUse{loads, missed.first(experts_), top_k_, missed.back()},
                      layer);
    }
    if (has_updated) missed_.swap(missed_now_);
  }

  // For checkpoints.
  std::span<double> state() { return missed_; }
  std::span<const double> state() const { return missed_; }

 private:
  static int64_t size(const model::StageMap& stages) {
    const int64_t experts = stages.architecture().experts;
    return experts > 0 ? stages.layers() * (experts + 1) : 0;
  }

  int64_t experts_;
  double top_k_;
  std::vector<double> loads_;  // [layers, experts]
  // [layers, experts + 1]: see stats::ExpertUse. The last is an expert that never gets a token.
  std::vector<double> missed_, missed_now_;
};

}  // namespace depthscope::train
