// Which runs belong together, and what to call them.
#pragma once

#include <functional>
#include <set>
#include <string>
#include <vector>

#include "compare/columns.hpp"
#include "compare/limits.hpp"
#include "compare/run_summary.hpp"
#include "render/table.hpp"

namespace depthscope::compare {

using render::Column, render::Row, render::Standing, render::Table;

using OptionNames = std::set<std::string>;

// The runs of one setting, by seed.
struct Group {
  std::vector<const RunSummary*> runs;
  int64_t id = 0;
  std::string name;         // tells groups apart together with depth, lr and steps
  std::string series;       // shared by the groups that differ only in those three
  std::string model;        // shared by those that differ only in depth and training options
  std::string label;        // empty unless all its runs have the same
  double x = kNone;         // its value of the option that the comparison is against
  std::string curve;        // shared by the groups that differ only in that option and the rate
  bool best_rate = true;    // true also for the only rate
  int64_t rates = 1;        // how many were compared
  bool past_limit = false;  // it has not failed, but loses most of what a lower rate gains
  std::string edge;         // "lowest" or "highest" if it is the best of several rates and that

  const RunSummary& first() const { return *runs.front(); }
  const RunSummary& worst() const;  // by diagnosis; a finished run, if there is one
  Health health() const { return worst().diagnosis.health(); }
  bool has_failed() const { return worst().diagnosis.is_failure(); }
  bool is_finished() const { return !worst().interrupted(); }  // with some seed
  bool is_judged() const { return count(&RunSummary::judged) > 0 && first().steps > 0; }
  std::string warnings() const;  // of the first seed that has any
  Trial trial() const;
  const RunSummary* with_seed(int64_t seed) const;
  std::vector<double> values(double RunSummary::*field) const;
  int64_t count(const std::function<bool(const RunSummary&)>& test) const;
  int64_t count(Health health) const;  // of the finished runs
  // Whether every finished run passes, and there is one.
  bool all(const std::function<bool(const RunSummary&)>& test) const;
};

using Groups = std::vector<const Group*>;

// Groups whose settings agree once some options are ignored.
struct Family {
  Setting setting;
  std::vector<const Group*> groups;
  std::string name;
  std::string label;

  const RunSummary& first() const { return groups.front()->first(); }
};

// The options of the optimiser, which cannot matter before the first update.
OptionNames training_options();

// What --against takes besides the options: the number of parameters.
inline constexpr const char* kParameters = "parameters";
// The options that vary along an axis of --against.
OptionNames options_behind(const std::string& against);

Setting without(Setting setting, const OptionNames& names);

// The options whose values are not the same in all of the settings.
OptionNames varying(const std::vector<const Setting*>& settings);

// In the order of the tables: by scheme, other options, depth, steps and rate.
std::vector<Group> group_runs(std::span<const RunSummary> runs);

// Sets `x` and `curve`.
void set_axis(std::vector<Group>& groups, const std::string& option);

// A name holds what varies among the families with the same label, or with none.
void name_families(std::vector<Family>& all, const OptionNames& in_columns);

// The names tell the families apart together with the options that are `in_columns`.
std::vector<Family> families(const std::vector<Group>& groups, const OptionNames& ignored,
                             const OptionNames& in_columns = {"depth", "lr", "steps"});

// Starts a table's rows: name, label, scheme, and each option that varies in the study.
class RowHeads {
 public:
  explicit RowHeads(const std::vector<Group>& groups);

  Row operator()(const Family& family, const OptionNames& ignored) const;
  // Also: group, series, model, depth, encoder_blocks, sublayers, steps and lr.
  Row operator()(const Group& group) const;

 private:
  OptionNames options_;
};

}  // namespace depthscope::compare
