#include "runs/corrections.hpp"

#include <fmt/format.h>

#include "data/task.hpp"
#include "hub/tokenizer.hpp"
#include "options/stored_definition.hpp"

namespace depthscope::runs {
namespace {

// The entropy of the ids changes with any one of them. A checkpoint has it in its run file.
bool read_other_ids(const store::Reader& file, const RunOptions& options) {
  const std::filesystem::path results = std::filesystem::path(file.path()).replace_extension(".h5");
  if (!exists(results)) return false;
  const double stored = store::Reader(results).number("baseline_loss");
  return std::abs(stored - data::make_task(options)->levels().baseline) > 1e-12;
}

std::string before_format_3(const store::Reader& file, const RunOptions& options) {
  if (options.model.mup_base_width > 0) return "other rules for --mup-base-width";
  const DataOptions& data = options.data;
  if (!data.reads_ids()) return "";
  if (!data.has_tokenizer && data.mask_token >= 0 && data.mask_token != data.vocab - 1) {
    return "another mask token";
  }
  // Special tokens were found around the text "a", and all went in front if that has no token.
  if (!data.ids->has_a && !data.ids->suffix.empty()) return "other special tokens";
  return read_other_ids(file, options) ? "other token ids" : "";
}

}  // namespace

std::string corrected_since(const store::Reader& file, const options::RunSpec& run) {
  const scheme::Definition stored =
      options::stored_definition(file.text("definition"), file.path().string());
  std::string what;
  if (!run.sources->catalogue.is_own(stored.name) &&
      options::is_outdated(stored, run.typed, run.options)) {
    what = "a different definition of the scheme " + stored.name;
  } else if (file.integer("format_version") < 3) {
    what = before_format_3(file, run.options);
  }
  if (what.empty()) return "";
  return fmt::format("'{}' was made with {} than this version of depthscope uses",
                     file.path().string(), what);
}

}  // namespace depthscope::runs
