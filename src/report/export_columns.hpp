// The columns of an export: the union of what its files hold.
#pragma once

#include "report/export.hpp"

namespace depthscope::report {

struct SurveyedFiles {
  ExportColumns columns;
  std::vector<std::filesystem::path> readable;
  std::vector<std::string> problems;  // of the others
};

SurveyedFiles survey_files(const std::vector<std::filesystem::path>& run_files,
                           const ExportRequest& request);

// The axis that a table's steps come from.
inline const char* step_axis(ExportTable table) {
  return table == ExportTable::layers ? "step" : "train_step";
}

}  // namespace depthscope::report
