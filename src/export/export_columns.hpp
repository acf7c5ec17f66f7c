// The columns of an export: the union of what its files hold.
#pragma once

#include "export/export.hpp"
#include "runs/header.hpp"

namespace depthscope::exports {

struct SurveyedFiles {
  ExportColumns columns;
  std::vector<std::filesystem::path> readable;
  std::vector<std::string> problems;  // of the others
};

SurveyedFiles survey_files(const std::vector<std::filesystem::path>& run_files,
                           const ExportRequest& request);

// A file need not have these axes and labels. Then there are no recorded steps, and `size` blanks.
std::vector<int64_t> steps_of(const store::Reader& file, ExportTable table);
std::vector<std::string> labels_of(const store::Reader& file, const char* name, size_t size = 0);

// With a hash added, if it is that of a built-in scheme that has been corrected since.
std::string scheme_id(const runs::Header& header);

}  // namespace depthscope::exports
