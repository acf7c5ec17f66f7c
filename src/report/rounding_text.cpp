#include "report/rounding_text.hpp"

#include <algorithm>
#include <cmath>

namespace depthscope::report {

void print_rounding(Printer& printer, const Table& settings) {
  const Table shown = where(settings, [](const Row& row) {
    return row.number("measured") > 0 || row.number("final_loss_scale") > 0;
  });
  const auto any_has = [&](const char* column) {
    return std::ranges::any_of(shown,
                               [=](const Row& row) { return !std::isnan(row.number(column)); });
  };
  std::string legend;
  if (any_has("rounding_error") || any_has("grad_rounding_error")) {
    legend =
        "The errors are against float32: of the last sublayer's output, and of the gradient at the "
        "first. ";
  }
  if (any_has("residual_unchanged")) {
    legend += "The branch is lost in the elements of the residual sum that it leaves unchanged.";
  }
  const auto error = [](const char* column) -> Show {
    return [=](const Row& row) { return percent(row.number(column)); };
  };
  const auto share = [](const char* column) -> Show {
    return [=](const Row& row) { return percent(std::round(1e3 * row.number(column)) / 1e3); };
  };
  const Show steps = [](const Row& row) {
    return row.number("steps") > 0 ? brief(row.number("steps")) : "";
  };
  printer.section("Rounding in the last step", shown,
                  {{"blocks", blocks},
                   key("lr"),
                   {"steps", steps, false, true},
                   {"output\nerror", error("rounding_error")},
                   {"gradient\nerror", error("grad_rounding_error")},
                   {"branch\nlost", share("residual_unchanged")},
                   {"weights\nunchanged", share("weights_unchanged")},
                   {"loss\nscale", number("final_loss_scale")},
                   {"skipped\nupdates", number("skipped_updates")}},
                  legend);
  if (std::ranges::any_of(settings, [](const Row& row) { return row.number("measured") == 0; })) {
    printer.paragraph("To see what rounding does at each layer, add --stats all+rounding.");
  }
}

}  // namespace depthscope::report
