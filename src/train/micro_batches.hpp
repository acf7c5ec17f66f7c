// A batch, cut into the --accumulate parts that the model computes one after the other.
#pragma once

#include "data/task.hpp"

namespace depthscope::train {

class MicroBatches {
 public:
  explicit MicroBatches(const RunOptions& options) : parts_(options.data.accumulate) {}
  static int64_t bytes(const RunOptions& options);

  template <class Model>
  void fill(const data::Task& task, data::Split split, int64_t index, const Model& model) {
    task.fill(split, index, parts_.size() == 1 ? parts_.front() : whole_);
    if (parts_.size() > 1) cut();
    for (data::Batch& part : parts_) model.index_batch(part);
  }

  const std::vector<data::Batch>& parts() const { return parts_; }
  std::string digest() const;  // of the whole batch's inputs

 private:
  void cut();

  data::Batch whole_;  // empty if there is one part
  std::vector<data::Batch> parts_;
};

}  // namespace depthscope::train
