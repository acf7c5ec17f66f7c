#include "report/rounding_text.hpp"

#include <algorithm>
#include <cmath>

namespace depthscope::report {
namespace {

std::string percent_and_interval(const Estimate& value) {
  return percent(value.mean) +
         (std::isnan(value.high) ? "" : kPlusMinus + percent(value.high - value.mean));
}

// To a tenth of a percent.
std::string share_and_interval(const Estimate& value) {
  const auto rounded = [](double share) { return std::round(1e3 * share) / 1e3; };
  const double mean = rounded(value.mean);
  return percent_and_interval({.mean = mean, .high = mean + rounded(value.high - value.mean)});
}

}  // namespace

void print_rounding(Printer& printer, const Table& settings) {
  const Table shown = where(settings, [](const Row& row) {
    return row.number("measured") > 0 || row.number("final_loss_scale") > 0;
  });
  const auto error = [](const char* heading, const char* column) {
    return mean_column(heading, column, "measured", percent_and_interval);
  };
  const auto share = [](const char* heading, const char* column) {
    return mean_column(heading, column, "measured", share_and_interval);
  };
  const Show steps = [](const Row& row) {
    return row.number("steps") > 0 ? brief(row.number("steps")) : "";
  };
  printer.section(
      "Rounding in the last step", shown,
      {blocks_column(),
       learning_rate_key(),
       {"steps", steps, Content::numbers, Role::key},
       error("output\nerror", "rounding_error")
           .meaning_that("The output error is the relative error of the last sublayer's output, "
                         "compared with float32."),
       error("gradient\nerror", "grad_rounding_error")
           .meaning_that(
               "The gradient error is the relative error of the gradient at the first sublayer."),
       share("branch\nlost", "residual_unchanged")
           .meaning_that("Branch lost is the share of the residual stream's elements that rounding "
                         "leaves unchanged when a residual branch is added."),
       share("weights\nunchanged", "weights_unchanged")
           .meaning_that("A weight is unchanged if its update was rounded away."),
       Column{"loss\nscale", number("final_loss_scale")}.meaning_that(
           "The loss scale and the skipped updates are those of the worst seed."),
       {"skipped\nupdates", number("skipped_updates")}});
  if (std::ranges::any_of(settings, [](const Row& row) { return row.number("measured") == 0; })) {
    printer.paragraph("To see what rounding does at each layer, run with --stats all+rounding.");
  }
}

}  // namespace depthscope::report
