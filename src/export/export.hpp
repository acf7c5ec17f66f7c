// Run files as tidy rows.
#pragma once

#include <cstdint>
#include <filesystem>
#include <iosfwd>
#include <string>
#include <vector>

namespace depthscope::exports {

enum class ExportTable { layers, steps, parameters, runs };
// In that order.
inline const std::vector<std::string> kTableNames{"layers", "steps", "parameters", "runs"};

struct StepChoice {
  bool first = false;
  bool last = false;
  std::vector<int64_t> numbers;

  bool takes_all() const { return !first && !last && numbers.empty(); }
};

struct ExportRequest {
  ExportTable table = ExportTable::layers;
  std::vector<std::string> stats;  // empty for all
  StepChoice steps;
  bool all_options = false;
  bool json = false;
};

// The axes of a dataset.
enum class Extent { train_step, step, layer, step_layer, step_layer_matrix, step_parameter, other };

struct StatColumn {
  std::string name;  // "matrix_grad_norm_q"
  std::string dataset;
  Extent extent;
  std::string matrix = {};
};

struct ExportColumns {
  std::vector<std::string> of_run;  // attributes, and constants as "set.alpha"
  std::vector<StatColumn> stats;
};

class Export {
 public:
  // Looks at every file, so that a bad request throws its InputError before any output, and a bad
  // file is left out whole.
  Export(const std::vector<std::filesystem::path>& run_files, ExportRequest request);

  const std::vector<std::string>& unreadable() const { return unreadable_; }  // a line for each

  // Holds one step of one run at a time, or a few short ones. Stops early if `out` fails.
  void write(std::ostream& out) const;

 private:
  ExportRequest request_;
  std::vector<std::filesystem::path> files_;  // the readable ones
  std::vector<std::string> unreadable_;
  ExportColumns columns_;
};

}  // namespace depthscope::exports
