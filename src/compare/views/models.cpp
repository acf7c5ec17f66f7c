// The tables `pretrained` and `rounding`, for people.
#include <algorithm>
#include <cmath>

#include "compare/views/views.hpp"

namespace depthscope::compare {

namespace {

std::string to_a_thousandth(const Estimate& share) {
  const auto rounded = [](double value) { return std::round(1e3 * value) / 1e3; };
  const double mean = rounded(share.mean);
  return render::percent_and_interval(
      {.mean = mean, .high = mean + rounded(share.high - share.mean)});
}

}  // namespace

void print_pretrained(Printer& printer, const Table& models, bool with_findings) {
  printer.section("Pretrained models", models,
                  {blocks(), mean_of(column::loss, {"loss_n", render::Kind::number, "", ""}),
                   shown(column::max_activation), shown(column::max_activation_block).explained(),
                   shown(column::massive_from_block).explained(),
                   shown(column::robust_variance_growth).explained()});
  for (size_t i = 0; with_findings && i < models.size(); ++i) {
    const Row& model = models[i];
    render::Statements lines;
    for (const Column& topic : {column::on_activations, column::on_attention, column::on_blocks,
                                column::on_initialisation}) {
      if (!model.text(topic).empty()) lines.emplace_back(topic.heading, model.text(topic));
    }
    const std::string& altered = model.text(column::alterations);
    printer.statements({altered.empty() ? "As released: " : "Altered by " + altered + ": ",
                        model.text(column::title)},
                       lines);
  }
}

void print_rounding(Printer& printer, const Table& settings) {
  const auto error = [](const Column& column) {
    return mean_of(column, column::measured).explained();
  };
  const auto share = [](const Column& column) {
    return mean_of(column, column::measured, to_a_thousandth).explained();
  };
  printer.section("Rounding in the last step",
                  where(settings,
                        [](const Row& row) {
                          return row.number(column::measured) > 0 ||
                                 row.number(column::final_loss_scale) > 0 ||
                                 row.number(column::weights_unchanged) >= 0;
                        }),
                  {blocks(), key(column::lr), key(column::steps), error(column::rounding_error),
                   error(column::grad_rounding_error), share(column::residual_unchanged),
                   share(column::weights_unchanged), shown(column::final_loss_scale).explained(),
                   shown(column::skipped_updates)});
  if (std::ranges::any_of(settings,
                          [](const Row& row) { return row.number(column::measured) == 0; })) {
    printer.paragraph("To see what rounding does at each layer, run with --stats all+rounding.");
  }
}

}  // namespace depthscope::compare
