// The tables `rates`, `deepest`, `gains`, `pairs` and `best-pairs`, for people.
#include <algorithm>
#include <cmath>

#include "compare/views/views.hpp"

namespace depthscope::compare {
namespace {

Shown rate_with_edge(const Column& rate, const Column& edge) {
  return shown(rate).showing([=](const Row& row) {
    if (std::isnan(row.number(rate))) return std::string("none");
    return brief(row.number(rate)) + (row.text(edge).empty() ? "" : "*");
  });
}

std::string edge_remark(const Table& rows, const Column& edge) {
  return std::ranges::any_of(rows, [&](const Row& row) { return !row.text(edge).empty(); })
             ? "A learning rate with * is the lowest or highest tried, so a better one may lie "
               "beyond it."
             : "";
}

std::string pairs_left(const Row& row) {
  const double lost =
      row.number(column::lost_to_divergence) + row.number(column::lost_to_interruption);
  return lost > 0
             ? sentence("{} of {}", row.number(column::pairs) - lost, row.number(column::pairs))
             : "";
}

}  // namespace

void print_rates(Printer& printer, const Table& rates) {
  printer.section(
      "Learning rates", rates,
      {blocks(), key(column::steps), key(column::rates),
       rate_with_edge(column::best_lr, column::edge).explained(),
       mean(column::interpolated_lr).explained(), or_none(column::largest_stable_lr).explained(),
       loss(lacks_held_out(rates) ? column::final_loss : column::eval_loss),
       mean(column::sensitivity).explained()},
      {edge_remark(rates, column::edge)});
}

void print_deepest(Printer& printer, const Table& deepest) {
  const auto depth = [](const Column& column) {
    return or_none(column).ranked_by(greatest_depth_in(column));
  };
  printer.section("Greatest depth in blocks, at any learning rate", deepest,
                  {depth(column::deepest_stable), depth(column::deepest_trained),
                   depth(column::deepest_any_seed), or_none(column::deepest_tried)});
}

void print_gains(Printer& printer, const Table& gains) {
  const auto gain = [](const Column& column) {
    return mean_of(column, column::runs, render::plus_minus<3, true>).explained();
  };
  Shown rate = rate_with_edge(column::lr, column::edge).as(Role::key);
  printer.section(
      "What depth buys", gains,
      {blocks(), key(column::steps), rate, loss(column::eval_loss), accuracy(),
       gain(column::gain_per_doubling), gain(column::equal_size_gain),
       shown(column::equal_size_depth),
       mean_of(column::blocks_that_matter, column::runs, render::plus_minus<0>).explained()},
      {edge_remark(gains, column::edge)});
}

void print_pairs(Printer& printer, const Table& pairs, bool at_best_rates) {
  Shown baseline = key(column::baseline);
  baseline.content = Content::names;
  std::vector<Shown> columns{blocks(), key(column::steps), baseline};
  std::vector<std::string> remarks;
  if (at_best_rates) {
    columns.push_back(rate_with_edge(column::lr, column::edge));
    columns.push_back(rate_with_edge(column::baseline_lr, column::baseline_edge));
    remarks = {edge_remark(pairs, column::edge), edge_remark(pairs, column::baseline_edge)};
  } else {
    columns.push_back(key(column::lr));
  }
  // The names say what differs, unless that is more than one option.
  columns.push_back(shown(column::differs).showing([](const Row& row) {
    const std::string& options = row.text(column::differs);
    return options.find(' ') == std::string::npos ? "" : options;
  }));
  columns.push_back(shown(column::pairs).showing(pairs_left).explained());
  const Column compared =
      lacks_held_out(pairs, column::final_loss_difference, column::eval_loss_difference)
          ? column::final_loss_difference
          : column::eval_loss_difference;
  // Where no difference is negative, the baseline itself is the best.
  const Ranking largest_gain{
      [=](const Row& row) {
        const double difference = row.number(compared);
        return difference < 0 ? difference : kNone;
      },
      "Bold marks the largest improvement among rows with the same task, depth and number of steps "
      "that are paired with the same baseline runs."};
  columns.push_back(mean_of(compared, column::pairs, render::plus_minus<3, true>)
                        .explained()
                        .ranked_by(largest_gain));
  columns.push_back(shown(column::seeds_needed).explained());
  columns.push_back(shown(column::parameters).showing([](const Row& row) {
    const double own = row.number(column::parameters),
                 base = row.number(column::baseline_parameters);
    return std::abs(own - base) > 0 ? sentence("{} / {}", own, base) : "";
  }));
  if (!at_best_rates) {
    columns.push_back(mean_of(column::model_update_factor, column::pairs).explained());
    columns.push_back(shown(column::seconds_per_step_factor).explained());
  }
  printer.section(at_best_rates ? "Differences with each side at its best learning rate"
                                : "Differences paired by seed",
                  pairs, columns, remarks);
}

}  // namespace depthscope::compare
