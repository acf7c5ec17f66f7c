// Single numbers taken from a run file, such as "the last stream_variance at step 0".
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "report/added_statistics.hpp"
#include "store/reader.hpp"

namespace depthscope::report {

inline constexpr int64_t kLastStep = -1;

// A model_update beyond this no longer follows the size of the step.
inline constexpr double kSaturatedUpdate = 0.5;

// This quantity belongs to a sweep over learning rates, so no single run has a value of it.
inline constexpr const char* kInterpolatedRate = "interpolated_lr";

// How a stack's sublayers become one number. ratio is first over last, growth last over first.
enum class Reduction { last, first, ratio, growth, mean, max };

struct Quantity {
  std::string stat;  // a dataset, matrix_grad_norm_down and its like, or a loss or timing attribute
  Reduction reduction = Reduction::last;
  int64_t step = 0;
  bool is_added = false;   // by the user, so that nothing is known of it but its values
  bool was_named = false;  // by --stat

  // From STAT[:REDUCTION][@STEP]. Without a step: the first at which the statistic says something.
  static Quantity parse(const std::string& typed, std::optional<int64_t> step,
                        const AddedStatistics& added = {});
  bool of_whole_run() const;              // an attribute: the step does not matter
  std::string name(bool by_layer) const;  // "stream_variance:last", "model_update"
};

// A stack's place on the layer axis.
struct Stack {
  std::string name;  // "encoder" or "decoder" in an encoder-decoder, otherwise empty
  int64_t first_layer = 0;
  int64_t blocks = 0;
  int64_t layers_per_block = 0;

  std::span<const double> part_of(const std::vector<double>& row) const;
  std::string block_name(int64_t layer_in_stack) const;  // "block 3", "encoder block 3"
  // First and last are the outermost sublayers that have a value. In a row that `failed`, a NaN may
  // also be a value that was lost, so they must then lie in the first and the last block.
  double reduce(const std::vector<double>& row, Reduction reduction, bool failed) const;
};

struct Measurement {
  bool by_layer = false;
  std::vector<double> values;  // one a stack if by_layer, else one; none if it was not recorded
};

// A run file with its axes at hand. It reads one step of one statistic at a time.
class Recording {
 public:
  explicit Recording(const std::filesystem::path& path, const AddedStatistics& added = {});

  const store::Reader& file() const { return file_; }
  const std::vector<Stack>& stacks() const { return stacks_; }  // the one under the head last
  const std::vector<int64_t>& steps() const { return steps_; }
  std::vector<std::string> stat_names() const;

  // The statistic over the layers, or its one value; empty if it was not recorded at that step.
  std::vector<double> row(const std::string& stat, int64_t step) const;
  Measurement measure(const Quantity& quantity) const;

 private:
  enum class Axes { train_step, step, layer, matrix };  // a dataset's last axis
  struct Source {
    std::string dataset;
    Axes axes = Axes::layer;
    size_t matrix = 0;
  };

  void add(const std::string& stat, const std::vector<AddedValue>& values);

  store::Reader file_;
  std::vector<Stack> stacks_;
  std::vector<int64_t> steps_;
  std::map<std::string, Source> sources_;
  std::map<std::string, std::map<int64_t, std::vector<double>>> added_;  // rows, by step
  size_t matrices_ = 1;
};

}  // namespace depthscope::report
