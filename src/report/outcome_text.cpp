#include "report/outcome_text.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

namespace depthscope::report {
namespace {

constexpr double kNotableLogit = 100;

std::string verdicts(const Row& row) {
  return counts(row, {{"trained", "trained"},
                      {"stalled", "stalled"},
                      {"collapsed", "collapsed"},
                      {"diverged", "diverged"},
                      {"probe", "probe"},
                      {"interrupted", "interrupted"}}) +
         (row.number("nearly_identity") > 0 ? ", nearly the identity" : "") +
         (row.number("sees_future") > 0 ? ", sees future tokens" : "");
}

// The worst, as "dead" or "dead 1/3".
std::string diagnoses(const Row& row) {
  const std::string& worst = row.text("diagnosis");
  const double count = row.number(worst), runs = row.number("runs");
  return count == runs || count == 0 ? worst : fmt::format("{} {}/{}", worst, count, runs);
}

std::string beat_one_token(const Row& row) {
  if (row.estimate("spikes").count == 0 || std::isnan(row.number("one_token_loss"))) return "";
  const double beat = row.number("beat_one_token");
  if (beat == 0) return "no";
  return beat == row.number("runs") ? "yes" : fmt::format("{}/{}", beat, row.number("runs"));
}

Column attention_logit_column() {
  return mean_column("attention\nlogit", "peak_attention_logit", "runs", times_over)
      .meaning_that("The attention logit is the largest at any layer and recorded step.");
}

// What every table of outcomes has, followed by `more`.
void print_outcomes(Printer& printer, const Table& groups, const std::vector<Column>& more,
                    std::vector<std::string> remarks = {}) {
  const bool seeds_differ = std::ranges::any_of(
      groups, [](const Row& row) { return diagnoses(row) != row.text("diagnosis"); });
  std::vector<Column> columns{
      blocks_column(), learning_rate_key(), key("steps"),
      words("diagnosis", diagnoses)
          .meaning_that(
              std::string("The diagnosis says whether more steps would help") +
              (seeds_differ ? " (the worst one is shown, with its share of the seeds)." : ".")),
      words("verdict", verdicts)
          .meaning_that("The verdict counts the runs by what their loss did.")};
  columns.insert(columns.end(), more.begin(), more.end());
  if (any_positive(groups, "probe")) {
    remarks.emplace_back("A probe is a run of fewer than 20 steps, which is too short to judge.");
  }
  if (any_positive(groups, "nearly_identity")) {
    remarks.emplace_back(
        "Nearly the identity means that the blocks hardly change the hidden states.");
  }
  printer.section("Outcome", groups, columns, remarks);
}

void print_initialisation(Printer& printer, const Table& groups) {
  // Groups that differ only in their learning rate or steps begin alike, and are shown once.
  Table shown;
  for (const Row& group : groups) {
    const auto start_of = [](const Row& row) {
      return std::tuple(row.text("name"), blocks(row), row.number("runs"),
                        brief(row.number("gradient_ratio")));
    };
    if (shown.empty() || start_of(shown.back()) != start_of(group)) shown.push_back(group);
  }
  const Show failure = [](const Row& row) {
    return row.number("steps") == 0 && has_failed(row) ? diagnoses(row) : "";
  };
  printer.section(
      "At initialisation", shown,
      {blocks_column(),
       mean_column("variance,\nlast / first", "variance_growth", "runs", times_over)
           .meaning_that("The variance of the residual stream and the norm of its gradient are "
                         "compared between the first and the last sublayer."),
       mean_column("gradient,\nfirst / last", "gradient_ratio", "runs", times_over),
       mean_column("token\nsimilarity", "token_similarity", "runs", plus_minus<3>)
           .meaning_that("Token similarity is the mean cosine between tokens after the last "
                         "sublayer, and is 1 if they are identical."),
       words("diagnosis", failure)},
      {any_positive(shown, "encoder_blocks") ? "An encoder-decoder is measured in its decoder."
                                             : ""});
}

}  // namespace

bool has_failed(const Row& group) { return group.number("dead") + group.number("unstable") > 0; }

void print_groups(Printer& printer, const Table& groups) {
  const Show spikes = [](const Row& row) {
    return row.number("spikes") > 0 ? brief(row.number("spikes")) : "";
  };
  print_outcomes(printer, groups,
                 {training_loss_column(),
                  held_out_loss_column(),
                  Column{"beats\n0 blocks", beat_one_token}.meaning_that(kBeatsNoBlocks),
                  {"loss\nspikes", spikes}});
  print_initialisation(printer, groups);
  printer.section(
      "Updates, attention and speed", groups,
      {blocks_column(),
       learning_rate_key(),
       key("steps"),
       mean_column("first\nupdate", "model_update", "runs", times_over)
           .meaning_that(kFirstUpdateMeaning),
       mean_column("total\nrotation", "total_turn", "runs", times_over)
           .meaning_that("The total rotation adds up the angles between each sublayer's input and "
                         "output at the last step, in units of 180°."),
       attention_logit_column(),
       {"seconds\nper step", number("seconds_per_step")}});
}

void print_short_groups(Printer& printer, const Table& groups) {
  Table trained = where(groups, [](const Row& group) { return group.number("steps") > 0; });
  const bool is_shortened =
      trained.size() > kMostOutcomes &&
      std::erase_if(trained, [](const Row& group) { return group.number("best_rate") == 0; }) > 0;
  // A run that is too short to judge has no held-out loss.
  std::vector<Column> columns{held_out_loss_column()};
  if (any_positive(trained, "probe")) columns.insert(columns.begin(), training_loss_column());
  if (std::ranges::any_of(trained, [](const Row& row) {
        return row.number("peak_attention_logit") > kNotableLogit;
      })) {
    columns.push_back(attention_logit_column());
  }
  print_outcomes(printer, trained, columns,
                 {is_shortened ? "Each setting is shown at its best learning rate only." : ""});
  print_initialisation(printer, where(groups, [](const Row& group) {
                         return group.number("steps") == 0 && group.number("is_pretrained") == 0;
                       }));
}

}  // namespace depthscope::report
