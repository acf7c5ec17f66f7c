// The pages on what comes out of a run: statistics, the diagnosis and the columns of tables.
#include <fmt/format.h>

#include <algorithm>

#include "base/brief.hpp"
#include "cli/reference/page.hpp"
#include "compare/columns.hpp"
#include "compare/compare.hpp"
#include "diagnosis/advice.hpp"
#include "diagnosis/diagnosis.hpp"
#include "diagnosis/pace.hpp"
#include "forecast/columns.hpp"
#include "stats/catalogue.hpp"

namespace depthscope::cli {
namespace {

std::string when_recorded(const stats::Definition& definition) {
  constexpr std::array kTiers{"`basic`", "`all`", "by name", "in float16"};
  constexpr std::array kNeeds{"", ", with several streams", ", with a mixing matrix",
                              ", with weights on earlier outputs", ", with experts"};
  return fmt::format("{}{}{}{}", kTiers.at(size_t(definition.tier)),
                     kNeeds.at(size_t(definition.needs)),
                     definition.group.empty() ? "" : ", or as ", as_code(definition.group));
}

void add_statistics(Page& page, std::string_view title, std::initializer_list<stats::Axes> axes) {
  page.section(title).table({"statistic", "recorded", "definition"});
  for (const stats::Entry& entry : stats::catalogue()) {
    if (std::ranges::count(axes, entry.definition->axes) == 0) continue;
    const auto& [name, long_name, remark] = entry.statistic();
    const char* const opening = long_name.starts_with("1 ") ? "It is" : "The";
    page.row({as_code(name), when_recorded(*entry.definition),
              joined({fmt::format("{} {}.", opening, long_name), std::string(remark)})});
  }
}

void add_to(Page& page, const compare::column::Topic& topic) {
  page.section(topic.title)
      .paragraph(topic.text)
      .table({"column", "printed as", "mean", "meaning"});
}

void add_to(Page& page, const render::Column& column) {
  constexpr std::array kMeans{"", "", "arithmetic", "geometric", "arithmetic"};
  page.row({as_code(column.name), column.heading, kMeans.at(size_t(column.kind)),
            joined({column.meaning, column.detail})});
}

}  // namespace

Page statistics_page() {
  using enum stats::Axes;
  Page page("Statistics");
  page.paragraph(
          "Each statistic is a dataset of the run file, and a name for `--stat` in `compare` and "
          "`export`. `--stats basic` records those marked `basic`, and the default `--stats all` "
          "adds those marked `all`. Add any other by name, as in `--stats all+skip_loss`. A run "
          "also has `const_NAME`, the value of each constant of its scheme at each sublayer.")
      .paragraph(
          "A sublayer's output is the residual stream after it, or the value that the scheme "
          "observes. Padding is left out. Gradients are those of the mean loss with any z-loss, "
          "before clipping and without any loss scale. The held-out batch is one fixed batch on "
          "which the model is not trained.");
  add_statistics(page, "At every step", {train_step});
  add_statistics(page, "At each recorded step", {step});
  add_statistics(page, "For each sublayer, at each recorded step",
                 {step_layer, step_layer_learned});
  add_statistics(page, "For each weight matrix, at each recorded step", {step_layer_matrix});
  add_statistics(page, "For each parameter, at each recorded step", {step_parameter});
  return page;
}

Page diagnosis_page() {
  Page page("Signs and rules of the diagnosis");
  page.paragraph(
      "A diagnosis reads one run's setting, losses, verdict and vitals, which [the run "
      "file](../run-file.md) defines. `depthscope compare FOLDER --table runs --format json` gives "
      "each run's signs in `events`, and the rule that decided in `rule`.");
  page.section("Signs")
      .paragraph(
          "A sign is a measurement that has left its usual range and is still outside it at the "
          "end, where a noisy one counts by the median of its last five values. It dates from the "
          "start of that episode, and names the block where it began, counted from 0. Runs that "
          "train well often have an overwritten or growing stream, alike tokens, an exploding "
          "gradient or a `gradient_reach` down to 0.001, so a healthy or slow run does not list "
          "those.")
      .table({"sign", "limit"});
  for (const auto& [name, limit] : diagnosis::kSigns) page.row({name, limit});
  page.section("Rules")
      .paragraph(
          "The first rule that applies decides. A run does well if it has trained, and its "
          "held-out loss is nearer to the no-blocks loss than to the no-context loss. If a watched "
          "run was not given the no-blocks loss, that counts as 0.6 of the no-context loss.")
      .table({"rule", "diagnosis", "condition"});
  for (const auto& [name, health, condition] : diagnosis::kRules) {
    page.row({as_code(name), diagnosis::health_name(health), condition});
  }
  page.section("Expected steps and the usual learning rate").paragraph(diagnosis::kPaceText);
  page.section("Advice").paragraph(diagnosis::kAdviceText);
  return page;
}

Page columns_page() {
  Page page("Tables and columns");
  page.paragraph(
          "`depthscope compare --table NAME` prints one of these tables, and a `Study` in Python "
          "has each as a DataFrame. Printed tables show the main columns, and CSV and JSON have "
          "all.")
      .table({"table", "one row for each"});
  for (const auto& [name, rows] : compare::kTables) page.row({as_code(name), rows});
  page.paragraph(
      "A mean `X` is taken over seeds. It comes with `X_low` and `X_high`, the ends of its 95% "
      "confidence interval by Student's t, and with `X_n`, the number of values. The interval of a "
      "geometric mean is computed on the logarithms, and the mean is 0 if one value is. A value "
      "that does not exist is empty in CSV and `null` in JSON.");
#define DEPTHSCOPE_COLUMN(name) add_to(page, name);
#include "columns.inc"
#undef DEPTHSCOPE_COLUMN
  return page;
}

}  // namespace depthscope::cli
