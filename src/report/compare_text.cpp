// The comparison as people read it. Every number is a cell of one of its tables.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "report/answer_text.hpp"
#include "report/compare.hpp"
#include "report/outcome_text.hpp"
#include "report/printer.hpp"
#include "report/quantity_text.hpp"
#include "report/rounding_text.hpp"

namespace depthscope::report {
namespace {

Column best_rate_column(std::string heading, const Table& rows, const char* column,
                        const char* edge) {
  const auto is_at_edge = [=](const Row& row) { return !row.text(edge).empty(); };
  const Show show = [=](const Row& row) {
    if (std::isnan(row.number(column))) return std::string("none");
    return brief(row.number(column)) + (is_at_edge(row) ? "*" : "");
  };
  return Column{std::move(heading), show}.meaning_that(
      std::ranges::any_of(rows, is_at_edge) ? "A learning rate with * is the lowest or highest "
                                              "tried, so a better one may lie beyond it."
                                            : "");
}

Show or_none(const char* column) {
  return [=](const Row& row) {
    return std::isnan(row.number(column)) ? "none" : brief(row.number(column));
  };
}

void print_rates(Printer& printer, const Table& rates) {
  printer.section(
      "Learning rates", rates,
      {blocks_column(),
       key("steps"),
       {"values\ntried", number("rates"), Content::numbers, Role::key},
       best_rate_column("best", rates, "best_lr", "edge"),
       mean_column("best,\ninterpolated", kInterpolatedRate, "runs", times_over)
           .meaning_that("For each seed, the best learning rate is interpolated by a parabola "
                         "through the lowest held-out loss and its two neighbours."),
       Column{"largest\nstable", or_none("largest_stable_lr")}.meaning_that(
           "A learning rate is stable if no seed is dead or unstable, and healthy if every seed is "
           "healthy."),
       {"largest\nhealthy", or_none("largest_trained_lr")},
       held_out_loss_column().meaning_that(
           "The losses are those at the best learning rate, which has the lowest held-out loss."),
       training_loss_column(),
       mean_column("sensitivity", "sensitivity", "runs", plus_minus<3>)
           .meaning_that(
               "Sensitivity is how far the training loss, capped at its initial value, lies above "
               "that of the best learning rate, on average over those tried.")});
}

void print_deepest(Printer& printer, const Table& deepest) {
  const auto depth = [](const char* heading, const char* column) {
    return Column{heading, or_none(column)}.ranked_by(greatest_depth_in(column));
  };
  printer.section("Greatest depth in blocks, at any learning rate", deepest,
                  {depth("not dead\nor unstable", "deepest_stable"),
                   depth("healthy with\nevery seed", "deepest_trained"),
                   depth("healthy with\nsome seed", "deepest_any_seed"),
                   depth("beats 0 blocks\nwith every seed", "deepest_beat_one_token")
                       .meaning_that(kBeatsNoBlocks),
                   {"tried", or_none("deepest_tried")}});
}

// Where no difference is negative, the baseline itself is the best.
Column difference_column(const char* heading, const char* column) {
  return mean_column(heading, column, "pairs", plus_minus<3, true>)
      .meaning_that(
          "A difference is a run's loss minus that of the baseline's run with the same seed, so "
          "negative is better.")
      .ranked_by(
          {[=](const Row& row) { return row.number(column) < 0 ? row.number(column) : kNone; },
           "Bold marks the largest improvement among rows with the same task, depth and number of "
           "steps that are paired with the same baseline runs."});
}

void print_pairs(Printer& printer, const Table& pairs, bool at_best_rates) {
  const Show kept = [](const Row& row) {
    const std::string lost =
        counts(row, {{"lost_to_divergence", "diverged"}, {"lost_to_interruption", "interrupted"}});
    return brief(row.number("pairs")) + (lost.empty() ? "" : " (" + lost + ")");
  };
  std::vector<Column> columns{
      blocks_column(), key("steps"), {"against", text("baseline"), Content::names, Role::key}};
  if (at_best_rates) {
    columns.push_back(best_rate_column("learning\nrate", pairs, "lr", "edge"));
    columns.push_back(
        best_rate_column("baseline's\nlearning\nrate", pairs, "baseline_lr", "baseline_edge"));
  } else {
    columns.push_back(learning_rate_key());
  }
  if (any_positive(pairs, "lost_to_divergence") || any_positive(pairs, "lost_to_interruption")) {
    columns.push_back(
        words("pairs", kept)
            .meaning_that(
                "A pair in which either run diverged or was interrupted has no loss difference."));
  }
  columns.push_back(difference_column("training loss\ndifference", "final_loss_difference"));
  columns.push_back(difference_column("held-out loss\ndifference", "eval_loss_difference"));
  if (at_best_rates) {
    printer.section("Differences with each side at its best learning rate", pairs, columns);
    return;
  }
  columns.push_back(mean_column("first update\nratio", "model_update_factor", "pairs", times_over)
                        .meaning_that(kFirstUpdateMeaning));
  columns.push_back(Column{"time\nratio", number("seconds_per_step_factor")}.meaning_that(
      "A ratio is a run's value divided by the baseline's."));
  printer.section("Differences paired by seed", pairs, columns);
}

// Beside other tables, only the runs that need attention are listed.
void print_runs(Printer& printer, const Table& runs, bool alone) {
  const auto print = [&](const char* title, const Table& rows, const std::vector<Column>& more) {
    std::vector<Column> columns{blocks_column(), learning_rate_key(), key("steps"), key("seed")};
    columns.insert(columns.end(), more.begin(), more.end());
    printer.section(title, rows, columns);
  };
  const auto loss = [](const char* heading, const char* column) {
    return Column{heading, [=](const Row& row) { return plus_minus<3>({row.number(column)}); }};
  };
  if (alone) {
    print("Every run", runs,
          {words("diagnosis", text("diagnosis")), words("verdict", text("verdict")),
           loss("training\nloss", "final_loss"), loss("held-out\nloss", "eval_loss")});
  }
  const auto has = [&](const char* column) {
    return where(runs, [=](const Row& row) { return !row.text(column).empty(); });
  };
  const Show why = [](const Row& row) {
    const bool failed = row.text("diagnosis") == "dead" || row.text("diagnosis") == "unstable";
    const bool says_more = failed && !row.text("evidence").starts_with("loss went");
    return fmt::format("{} ({}). {}{}", capitalised(row.text("diagnosis")), row.text("verdict"),
                       row.text("reason"),
                       says_more ? " First sign: " + row.text("evidence") + "." : "");
  };
  print("Runs that are not healthy", has("evidence"),
        {words("diagnosis (verdict), why, and what to try", why)});
  print("Warning signs", has("warnings"),
        {words("diagnosis", text("diagnosis")), words("sign", text("warnings"))});
}

void print_pretrained(Printer& printer, const Table& models) {
  printer.section("Pretrained models", models,
                  {blocks_column(),
                   mean_column("loss", "loss", "loss_n", plus_minus<3>),
                   {"largest\nactivation", number("max_activation")},
                   {"in\nblock", number("max_activation_block")},
                   Column{"massive\nfrom block", number("massive_from_block")}.meaning_that(
                       "An activation is massive if it is at least 100, and about 1,000 times the "
                       "typical size."),
                   Column{"variance,\nlast / first", number("robust_variance_growth")}.meaning_that(
                       "The variance is that of a typical feature of the residual stream, in the "
                       "last block relative to the first.")},
                  {"Blocks are numbered from 0."});
  print_pretrained_findings(printer, models);
}

}  // namespace

void write_text(std::ostream& out, const Comparison& comparison,
                const std::vector<std::string>& tables, const Layout& layout) {
  Printer printer(out, layout);
  const bool alone = tables.size() == 1;
  for (const std::string& name : tables) {
    if (name == kAnswer) print_answer(printer, comparison, alone);
    if (name == kSummary) print_summary(printer, comparison);
    if (!comparison.tables.contains(name)) continue;
    const Table& table = comparison.tables.at(name);
    if (name == "stats") print_stats(printer, table);
    if (name == "pretrained") print_pretrained(printer, table);
    if (name == "rounding") print_rounding(printer, table);
    if (name == "groups") print_groups(printer, table);
    if (name == "fits") print_fits(printer, table);
    if (name == "points") print_points(printer, table);
    if (name == "rates") print_rates(printer, table);
    if (name == "deepest") print_deepest(printer, table);
    if (name == "pairs" || name == "best-pairs") print_pairs(printer, table, name == "best-pairs");
    if (name == "runs") print_runs(printer, table, alone);
  }
  for (const std::string& note : comparison.notes) printer.paragraph(note);
}

}  // namespace depthscope::report
