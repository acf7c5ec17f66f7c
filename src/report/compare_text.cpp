// The comparison as people read it. Every number is a cell of one of its tables.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "report/answer_text.hpp"
#include "report/compare.hpp"
#include "report/printer.hpp"
#include "report/rounding_text.hpp"

namespace depthscope::report {
namespace {

bool judged(const Row& group) { return group.estimate("spikes").count > 0; }

std::string beat_one_token(const Row& row) {
  if (!judged(row) || std::isnan(row.number("one_token_loss"))) return "";
  const double beat = row.number("beat_one_token");
  if (beat == 0) return "no";
  return beat == row.number("runs") ? "yes" : fmt::format("{}/{}", beat, row.number("runs"));
}

Show rate(const char* column, const char* edge) {
  return [=](const Row& row) {
    return brief(row.number(column)) + (row.text(edge).empty() ? "" : "!");
  };
}

void print_groups(Printer& printer, const Table& groups) {
  const bool any_judged = std::ranges::any_of(groups, judged);
  printer.section(
      "Outcome", groups,
      {{"blocks", blocks},
       {"sub-\nlayers", number("sublayers")},
       key("lr"),
       key("steps"),
       {"diagnosis", diagnoses, true},
       {"verdict", verdicts, true},
       {"final loss", estimate("final_loss", "runs", plus_minus<3>)},
       {"beats\n1-token", beat_one_token},
       {"spikes",
        [](const Row& row) { return row.number("spikes") > 0 ? brief(row.number("spikes")) : ""; }},
       {"s/step", number("seconds_per_step")}},
      std::string("Means over seeds; ± and × give the 95% interval; n= counts the runs that have a "
                  "value.") +
          (any_judged ? " Only a loss that beats one_token_loss shows that the blocks work." : ""));

  const bool two_stacks =
      std::ranges::any_of(groups, [](const Row& row) { return row.number("encoder_blocks") > 0; });
  printer.section(
      two_stacks ? "Signal in the stack under the head" : "Signal", groups,
      {{"blocks", blocks},
       key("lr"),
       {"variance\ngrowth", estimate("variance_growth", "runs", times_over)},
       {"gradient\nratio", estimate("gradient_ratio", "runs", times_over)},
       {"model\nupdate", estimate("model_update", "runs", times_over)},
       {"token\nsimilarity", estimate("token_similarity", "runs", mean_only)},
       {"total\nturn", estimate("total_turn", "runs", mean_only)},
       {"attention\nlogit", number("peak_attention_logit")}},
      "At step 0: last over first stream_variance, first over last stream_grad_norm, last "
      "token_similarity. At step 1: model_update. At the end: the sum of angular_distance. At any "
      "step: the largest attention logit.");
}

void print_fits(Printer& printer, const Table& fits) {
  if (fits.empty()) return;
  const std::string& against = fits.front().text("against");
  const std::string values = against == "depth" ? "depths" : "values";
  const auto title = [](const Row& row) {
    const std::string& stack = row.text("stack");
    return fmt::format("{}{} at step {}", row.text("quantity"),
                       stack.empty() ? "" : " in the " + stack, row.number("step"));
  };
  const Show span = [](const Row& row) -> std::string {
    if (row.number("points") == 0) return "";
    return fmt::format("{} from {} to {}", row.number("points"), brief(row.number("min_x")),
                       brief(row.number("max_x")));
  };
  const Show fitted_seeds = [](const Row& row) {
    return row.number("points") == 0 ? "" : brief(row.number("exponent_n"));
  };
  std::vector<std::string> titles;
  std::map<std::string, Table> by_title;
  for (const Row& row : fits) {
    if (!by_title.contains(title(row))) titles.push_back(title(row));
    by_title[title(row)].push_back(row);
  }
  std::vector<std::string> unfitted;
  for (const std::string& name : titles) {
    Table& rows = by_title[name];
    const size_t too_few = std::erase_if(rows, [](const Row& row) {
      return row.number("points") == 0 && row.number("left_out") == 0;
    });
    if (rows.empty()) {
      unfitted.push_back(name);
      continue;
    }
    if (too_few > 0) unfitted.push_back(fmt::format("{} ({} more)", name, too_few));
    printer.section(fmt::format("Scaling with {} of {}", against, name), rows,
                    {{"exponent", estimate("exponent", "exponent_n", plus_minus<2, true>)},
                     {"seeds", fitted_seeds},
                     {values, span, true},
                     {"scatter", [](const Row& row) { return times(row.number("scatter")); }},
                     {"note", text("note"), true}},
                    "");
  }
  if (!unfitted.empty()) {
    printer.paragraph(fmt::format("No fit against {}, with fewer than 3 {} a setting: {}.", against,
                                  values, fmt::join(unfitted, "; ")));
  }
}

// A column for each quantity, and as many sections as they need.
void print_stats(Printer& printer, const Table& stats) {
  constexpr size_t kMostColumns = 4;
  std::vector<std::string> headings;
  std::map<std::pair<double, std::string>, std::string> cells;  // by group and heading
  std::map<std::string, std::set<double>> steps;                // by heading
  Table settings;
  for (const Row& row : stats) {
    const std::string heading = row.text("quantity") + "\n" + row.text("stack");
    if (!steps.contains(heading)) headings.push_back(heading);
    steps[heading].insert(row.number("step") == row.number("steps") && row.number("step") > 1
                              ? -1
                              : row.number("step"));
    const bool geometric = row.text("mean") == "geometric";
    cells[{row.number("group"), heading}] =
        estimate("value", "runs", geometric ? times_over : plus_minus<3>)(row);
    if (settings.empty() || settings.back().number("group") != row.number("group")) {
      settings.push_back(row);
    }
  }
  for (size_t first = 0; first < headings.size(); first += kMostColumns) {
    std::vector<Column> columns{{"blocks", blocks, false, true}, key("lr"), key("steps")};
    for (size_t c = first; c < std::min(first + kMostColumns, headings.size()); ++c) {
      const double step = *steps[headings[c]].rbegin();
      const bool at_end = *steps[headings[c]].begin() < 0 && step <= 1;
      const std::string when = at_end ? "last step" : "step " + brief(step);
      const std::string& name = headings[c];
      columns.push_back({fmt::format("{}{}{}", name, name.ends_with('\n') ? "" : ", ", when),
                         [&](const Row& row) {
                           return cells[{row.number("group"), name}];
                         }});
    }
    printer.section("Statistics by setting", settings, columns, "");
  }
}

Show or_none(const char* column) {
  return [=](const Row& row) {
    return std::isnan(row.number(column)) ? "none" : brief(row.number(column));
  };
}

void print_rates(Printer& printer, const Table& rates) {
  printer.section("Learning rates", rates,
                  {{"blocks", blocks},
                   key("steps"),
                   key("rates"),
                   {"best\nlr", rate("best_lr", "edge")},
                   {"final loss", estimate("final_loss", "runs", plus_minus<3>)},
                   {"eval loss", estimate("eval_loss", "runs", plus_minus<3>)},
                   {"largest\nstable", or_none("largest_stable_lr")},
                   {"largest\ntrained", or_none("largest_trained_lr")},
                   {"sensitivity", estimate("sensitivity", "runs", plus_minus<3>)}},
                  "The best rate has the lowest held-out loss; ! it lies at the grid's edge. "
                  "Sensitivity: the mean over rates of min(final loss, initial loss), less that of "
                  "the best rate.");
}

void print_deepest(Printer& printer, const Table& deepest) {
  printer.section("Deepest depth, at any rate, that", deepest,
                  {{"was not dead\nor unstable", or_none("deepest_stable")},
                   {"trained with\nevery seed", or_none("deepest_trained")},
                   {"trained with\nsome seed", or_none("deepest_any_seed")},
                   {"beat 1-token\nwith every seed", or_none("deepest_beat_one_token")},
                   {"was tried", or_none("deepest_tried")}},
                  "");
}

void print_pairs(Printer& printer, const Table& pairs, bool at_best_rates) {
  const Show kept = [](const Row& row) {
    const std::string lost =
        counts(row, {{"lost_to_divergence", "diverged"}, {"lost_to_interruption", "interrupted"}});
    return brief(row.number("pairs")) + (lost.empty() ? "" : ": " + lost);
  };
  const Show baseline = [](const Row& row) { return row.text("baseline"); };
  std::vector<Column> columns{{"blocks", blocks}, {"against", baseline, true, true}};
  if (at_best_rates) {
    columns.push_back({"lr", rate("lr", "edge")});
    columns.push_back({"baseline\nlr", rate("baseline_lr", "baseline_edge")});
  } else {
    columns.push_back(key("lr"));
  }
  columns.push_back({"pairs", kept, true});
  columns.push_back(
      {"final loss\ndifference", estimate("final_loss_difference", "pairs", plus_minus<3, true>)});
  if (at_best_rates) {
    columns.push_back(
        {"eval loss\ndifference", estimate("eval_loss_difference", "pairs", plus_minus<3, true>)});
    printer.section("Best rate against best rate", pairs, columns,
                    "! that best rate lies at the grid's edge.");
    return;
  }
  columns.push_back({"model update\nfactor", estimate("model_update_factor", "pairs", times_over)});
  columns.push_back({"s/step\nfactor", estimate("seconds_per_step_factor", "pairs", mean_only)});
  printer.section("Paired by seed", pairs, columns,
                  "Each run minus, or over, the baseline's. A pair in which either run diverged "
                  "or was interrupted has no loss difference.");
}

void print_runs(Printer& printer, const Table& runs) {
  const auto print = [&](const char* title, const Table& rows, const Column& said) {
    const Show outcome = [](const Row& row) {
      return row.text("diagnosis") + ", " + row.text("verdict");
    };
    printer.section(title, rows,
                    {{"blocks", blocks},
                     key("lr"),
                     key("steps"),
                     key("seed"),
                     {"diagnosis,\nverdict", outcome, true},
                     said},
                    "");
  };
  const auto has = [&](const char* column) {
    return where(runs, [=](const Row& row) { return !row.text(column).empty(); });
  };
  const Show why = [](const Row& row) {
    const bool failed = row.text("diagnosis") == "dead" || row.text("diagnosis") == "unstable";
    const bool says_more = failed && !row.text("evidence").starts_with("loss went");
    return row.text("reason") + (says_more ? " First sign: " + row.text("evidence") + "." : "");
  };
  print("Runs that are not healthy", has("evidence"), {"why, and what to try", why, true});
  print("Warning signs", has("warnings"), {"sign", text("warnings"), true});
}

}  // namespace

void write_text(std::ostream& out, const Comparison& comparison,
                const std::vector<std::string>& tables) {
  Printer printer(out);
  for (const std::string& name : tables) {
    if (name == kAnswer) {
      print_answer(printer, comparison, tables.size() == 1);
      continue;
    }
    const Table& table = comparison.tables.at(name);
    if (name == "stats") print_stats(printer, table);
    if (name == "pretrained") print_pretrained(printer, table);
    if (name == "rounding") print_rounding(printer, table);
    if (name == "groups") print_groups(printer, table);
    if (name == "fits") print_fits(printer, table);
    if (name == "rates") print_rates(printer, table);
    if (name == "deepest") print_deepest(printer, table);
    if (name == "pairs" || name == "best-pairs") print_pairs(printer, table, name == "best-pairs");
    if (name == "runs") print_runs(printer, table);
  }
  for (const std::string& note : comparison.notes) printer.paragraph(note);
}

}  // namespace depthscope::report
