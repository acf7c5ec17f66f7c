#include "compare/views/views.hpp"

#include <algorithm>
#include <cmath>

#include "compare/contrast.hpp"
#include "stats/verdict.hpp"

namespace depthscope::compare {

Shown key(const Column& column) { return shown(column).as(Role::key); }

Shown mean(const Column& column) { return mean_of(column, column::runs); }

Shown or_none(const Column& column) {
  return shown(column).showing([=](const Row& row) {
    return std::isnan(row.number(column)) ? "none" : brief(row.number(column));
  });
}

Shown blocks() {
  return shown(column::depth).as(Role::place).showing([](const Row& row) {
    const double encoder = row.number(column::encoder_blocks), depth = row.number(column::depth);
    return (encoder > 0 ? brief(encoder) + "+" : "") + (depth > 0 ? brief(depth) : "");
  });
}

Shown loss(const Column& column, const Column& out_of) {
  return mean_of(column, out_of).ranked_by(lowest_loss_in(column));
}

Shown accuracy() {
  const Shown any = mean_of(column::eval_accuracy, column::runs, [](const Estimate& share) {
    if (share.count == 0) return std::string();
    return render::plus_minus<1>(
               {100 * share.mean, 100 * share.low, 100 * share.high, share.count}) +
           "%";
  });
  return Shown(any).showing([show = any.show](const Row& row) {
    return row.number(column::classifies) > 0 ? show(row) : "";
  });
}

// Settings of one depth compete, so it shows only if two of those differ.
Shown if_unequal(const Column& column, const Table& rows) {
  std::map<double, double> by_depth;
  const bool differ = std::ranges::any_of(rows, [&](const Row& row) {
    const double value = row.number(column);
    return std::abs(by_depth.try_emplace(row.number(column::depth), value).first->second / value -
                    1) > kEqualSizes;
  });
  return differ ? shown(column) : shown(column).showing([](const Row&) { return ""; });
}

bool lacks_held_out(const Table& rows, const Column& training, const Column& held_out) {
  return std::ranges::any_of(rows, [&](const Row& row) {
    return row.number(column::steps) >= stats::kStepsToJudge && std::isnan(row.number(held_out)) &&
           !std::isnan(row.number(training));
  });
}

Ranking lowest_loss_in(const Column& column) {
  return {[=](const Row& row) { return row.number(column); },
          "Bold marks the lowest loss among rows with the same task, depth and number of steps."};
}

Ranking greatest_depth_in(const Column& column) {
  return {[=](const Row& row) { return -row.number(column); },
          "Bold marks the greatest depth among rows with the same task, number of steps and upper "
          "limit on the depth."};
}

}  // namespace depthscope::compare
