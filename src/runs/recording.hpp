// A run file with its header and axes at hand. It reads one step of one statistic at a time.
#pragma once

#include "runs/added_statistics.hpp"
#include "runs/header.hpp"
#include "stats/vitals.hpp"

namespace depthscope::runs {

using stats::Stack;

inline constexpr int64_t kLastStep = -1;

// "block 3" or "encoder block 3". Empty for a layer that is in no stack, or is none.
std::string block_name(const std::vector<Stack>& stacks, double layer);
double block_number(const std::vector<Stack>& stacks, double layer);  // within its stack, or none

class Recording {
 public:
  explicit Recording(const std::filesystem::path& path, const AddedStatistics& added = {});

  const store::Reader& file() const { return file_; }
  const Header& header() const { return header_; }
  int64_t layers() const { return layers_; }                    // 0 without per-layer statistics
  const std::vector<Stack>& stacks() const { return stacks_; }  // the one under the head last
  const std::vector<int64_t>& steps() const { return steps_; }
  std::vector<std::string> stat_names() const;
  bool is_by_layer(const std::string& stat) const { return sources_.at(stat).axes >= Axes::layer; }

  // The statistic over the layers, or its one value; empty if it was not recorded at that step.
  std::vector<double> row(const std::string& stat, int64_t step) const;
  // All of a dataset at a step, such as [layer, matrix]; likewise empty.
  std::vector<double> whole_row(const std::string& dataset, int64_t step) const;
  std::vector<std::string> labels(const std::string& dataset) const;  // empty if there are none
  std::vector<double> series(const std::string& dataset) const;       // empty if there is none
  std::vector<stats::Vitals> vitals() const;                          // for each training step

 private:
  enum class Axes { train_step, step, layer, matrix };  // a dataset's last axis
  struct Source {
    std::string dataset;
    Axes axes = Axes::layer;
    size_t matrix = 0;
  };

  void add(const std::string& stat, const std::vector<AddedValue>& values);

  store::Reader file_;
  Header header_;
  int64_t layers_;
  std::vector<Stack> stacks_;
  std::vector<int64_t> steps_;
  std::map<std::string, Source> sources_;
  std::map<std::string, std::map<int64_t, std::vector<double>>> added_;  // rows, by step
  size_t matrices_ = 1;
};

}  // namespace depthscope::runs
