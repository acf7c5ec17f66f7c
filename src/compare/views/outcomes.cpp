// The tables `groups` and `runs`, for people.
#include <algorithm>

#include "compare/views/views.hpp"
#include "stats/verdict.hpp"

namespace depthscope::compare {
namespace {

constexpr size_t kMostOutcomes = 30;

bool is_probe(const Row& row) { return row.number(column::steps) < stats::kStepsToJudge; }

// What every table of outcomes has, followed by `more`.
void print_outcomes(Printer& printer, const Table& groups, const std::vector<Shown>& more,
                    std::vector<std::string> remarks = {}) {
  std::vector<Shown> columns{blocks(), key(column::lr), key(column::steps),
                             shown(column::outcome).explained(), shown(column::signs)};
  columns.insert(columns.end(), more.begin(), more.end());
  columns.push_back(accuracy());
  columns.push_back(if_unequal(column::parameters, groups));
  if (any_positive(groups, column::past_limit)) remarks.emplace_back(column::past_limit.meaning);
  if (std::ranges::any_of(groups, is_probe)) {
    remarks.push_back(
        sentence("A run of fewer than {} steps is too short to be healthy.", stats::kStepsToJudge));
  }
  printer.section("Outcome", groups, columns, remarks);
}

void print_initialisation(Printer& printer, const Table& groups) {
  // Groups that differ only in their learning rate or steps begin alike, and are shown once.
  const auto start_of = [](const Row& row) {
    return std::tuple(row.text(column::name), row.number(column::sublayers),
                      row.number(column::runs), brief(row.number(column::gradient_ratio)));
  };
  Table distinct;
  for (const Row& group : groups) {
    if (distinct.empty() || start_of(distinct.back()) != start_of(group)) distinct.push_back(group);
  }
  printer.section(
      "At initialisation", distinct,
      {blocks(), mean(column::variance_growth).explained(), mean(column::gradient_ratio),
       mean(column::token_similarity).explained(), shown(column::signs).showing([](const Row& row) {
         return row.number(column::steps) == 0 ? row.text(column::signs) : "";
       })},
      {any_positive(distinct, column::encoder_blocks)
           ? "An encoder-decoder is measured in its decoder."
           : ""});
}

}  // namespace

void print_groups(Printer& printer, const Table& groups) {
  print_outcomes(printer, groups, {loss(column::final_loss).explained(), loss(column::eval_loss)});
  print_initialisation(printer, groups);
  const Show is_idle = [](const Row& row) {
    return row.number(column::nearly_identity) > 0 ? "yes" : "";
  };
  printer.section(
      "Updates, attention and speed", groups,
      {blocks(), key(column::lr), key(column::steps), mean(column::model_update).explained(),
       mean(column::total_turn).explained(),
       shown(column::nearly_identity).showing(is_idle).explained(),
       mean(column::peak_attention_logit).explained(), shown(column::seconds_per_step)});
}

void print_summary(Printer& printer, const Table& groups, const Table& rounding) {
  const auto is_at_other_rate = [](const Row& row) { return row.number(column::best_rate) == 0; };
  Table trained = where(groups, [](const Row& group) { return group.number(column::steps) > 0; });
  const bool is_shortened =
      trained.size() > kMostOutcomes && std::erase_if(trained, is_at_other_rate) > 0;
  // A run that is too short to judge has no held-out loss, and a watched run may have none.
  std::vector<Shown> columns{loss(column::eval_loss)};
  if (std::ranges::any_of(trained, is_probe) || lacks_held_out(trained)) {
    columns.insert(columns.begin(), loss(column::final_loss).explained());
  }
  print_outcomes(printer, trained, columns,
                 {is_shortened ? "Each setting is shown at its best learning rate only." : ""});
  print_initialisation(printer, where(groups, [](const Row& group) {
                         return group.number(column::steps) + group.number(column::is_pretrained) ==
                                0;
                       }));
  print_rounding(printer, where(rounding, [&](const Row& row) {
                   return rounding.size() <= kMostOutcomes || !is_at_other_rate(row);
                 }));
}

void print_runs(Printer& printer, const Table& runs, bool with_healthy) {
  const auto print = [&](const char* title, const Table& rows, const std::vector<Shown>& more) {
    std::vector<Shown> columns{blocks(), key(column::lr), key(column::steps), key(column::seed),
                               shown(column::diagnosis)};
    columns.insert(columns.end(), more.begin(), more.end());
    printer.section(title, rows, columns);
  };
  const auto own = [](const Column& column) {
    return shown(column).showing(
        [=](const Row& row) { return render::plus_minus<3>({row.number(column)}); });
  };
  const auto having = [&](const Column& column) {
    return where(runs, [=](const Row& row) { return !row.text(column).empty(); });
  };
  if (with_healthy) {
    print("Every run", runs,
          {shown(column::signs), own(column::final_loss), own(column::eval_loss)});
  }
  print("Runs that are not healthy", having(column::evidence), {shown(column::reason)});
  print("Other runs with warning signs",
        where(having(column::warnings),
              [](const Row& row) { return row.text(column::evidence).empty(); }),
        {shown(column::warnings)});
}

}  // namespace depthscope::compare
