// From run files to the tables of `depthscope compare`.
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <ostream>
#include <string>
#include <vector>

#include "render/sheet.hpp"
#include "render/table.hpp"
#include "runs/added_statistics.hpp"

namespace depthscope::compare {

struct CompareOptions {
  std::optional<std::string> baseline = {};  // a label, a scheme or OPTION=VALUE
  std::vector<std::string> stats = {};       // STAT[:REDUCTION] to fit; none means the usual ones
  std::optional<int64_t> step = {};          // at which to fit them; may be kLastStep
  std::optional<std::string> against = {};   // the numeric option to fit against, if not depth
  runs::AddedStatistics added = {};
};

struct Comparison {
  std::map<std::string, render::Table> tables;  // under table_names()
  std::vector<render::Finding> answer;
  render::Statements set_up;
  std::vector<std::string> notes;       // what the reader of any table should know
  std::vector<std::string> unreadable;  // a line for each file that was left out
};

struct TableKind {
  const char* name;
  const char* rows;  // what each row is for
};
inline constexpr TableKind kTables[] = {
    {"groups", "setting, with its diagnosis and its means over seeds"},
    {"fits", "power law of a statistic in the depth, or in the option of --against"},
    {"points", "point of those power laws"},
    {"rates",
     "setting that was run at several learning rates, with the best and the largest stable one"},
    {"deepest", "series, with the greatest depths at which it trains"},
    {"gains", "setting at its best learning rate, with what its depth has gained"},
    {"pairs", "setting, with its differences from --baseline"},
    {"best-pairs",
     "setting at its best learning rate, with its differences from the baseline at its own"},
    {"branches", "branch and parent, with whether the branch rescues it"},
    {"runs", "run"},
    {"stats", "setting and statistic of --stat"},
    {"pretrained", "pretrained model"},
    {"rounding", "setting in a 16-bit precision"}};
std::vector<std::string> table_names();

Comparison compare_runs(const std::vector<std::filesystem::path>& run_files,
                        const CompareOptions& options);

// Among the tables of write_text, stands for the conclusions in a few lines.
inline constexpr const char* kAnswer = "answer";
// Likewise, stands for the shortest tables that support them.
inline constexpr const char* kSummary = "summary";
// Likewise, stands for what was run.
inline constexpr const char* kSetUp = "set-up";

// Those of the named tables that have rows, then the notes.
void write_text(std::ostream& out, const Comparison& comparison,
                const std::vector<std::string>& tables,
                const render::Layout& layout = render::kTerminal);

// One object: each named table as an array of rows, "answer", "notes" and, if there are any,
// "unreadable".
void write_json(std::ostream& out, const Comparison& comparison,
                const std::vector<std::string>& tables);

}  // namespace depthscope::compare
