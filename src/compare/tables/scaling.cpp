// How a quantity scales with depth, or another option: a power law for each seed.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "base/brief.hpp"
#include "compare/tables/tables.hpp"

namespace depthscope::compare {
namespace {

// Any two points lie on a power law.
constexpr size_t kLeastPoints = 3;

// Points that typically lie this factor off the line follow some other law, such as an exponential.
constexpr double kMostScatter = 3;

// Options that cannot change the quantity do not keep runs apart, so a probe at 4,000 blocks
// extends the fit at step 0 of runs that went on to train.
OptionNames ignored_options(const Quantity& quantity, const std::string& against) {
  OptionNames ignored = quantity.step == 0 ? training_options() : OptionNames{};
  if (quantity.step == 1) ignored.insert("steps");
  if (quantity.stat == kInterpolatedRate) ignored.insert("lr");
  ignored.merge(options_behind(against));
  return ignored;
}

using BySeed = std::map<int64_t, double>;

struct Points {
  std::map<double, BySeed> by_x;
  std::map<double, int64_t> depth_at;  // by x
  bool by_layer = false;
};

Points collect(const Family& family, size_t quantity, size_t stack) {
  Points points;
  for (const Group* group : family.groups) {
    for (const RunSummary* run : group->runs) {
      const Measurement& measurement = run->measurements[quantity];
      if (measurement.values.empty() || std::isnan(group->x)) continue;
      points.depth_at[group->x] = run->depth;
      points.by_layer |= measurement.by_layer;
      points.by_x[group->x].emplace(
          run->seed, measurement.values[std::min(stack, measurement.values.size() - 1)]);
    }
  }
  return points;
}

Points collect_best_rates(const Family& family) {
  std::map<double, std::vector<const Group*>> sweeps;  // by x
  for (const Group* group : family.groups) {
    if (!std::isnan(group->x)) sweeps[group->x].push_back(group);
  }
  Points points;
  for (const auto& [x, rates] : sweeps) {
    BySeed by_seed = interpolated_rates(rates);
    if (by_seed.empty()) continue;
    points.depth_at[x] = rates.front()->first().depth;
    points.by_x[x] = std::move(by_seed);
  }
  return points;
}

bool saturated(const Quantity& quantity, double value) {
  return quantity.stat == "model_update" && std::isfinite(value) && value > runs::kSaturatedUpdate;
}

void add_points(const Row& head, const Quantity& quantity, const Points& points,
                const std::string& against, Table& table) {
  for (const auto& [x, by_seed] : points.by_x) {
    std::vector<double> values;
    for (const auto& entry : by_seed) values.push_back(entry.second);
    const bool is_arithmetic = std::ranges::count(values, 0.0) > 0;
    table.push_back(
        Row(head)
            .add(column::depth, points.depth_at.at(x))
            .add(column::value, (is_arithmetic ? arithmetic_mean : geometric_mean)(values))
            .add(column::runs, std::ssize(values))
            .add(column::saturated, int64_t{std::ranges::count_if(
                                        values, [&](double v) { return saturated(quantity, v); })})
            .add(column::against, against)
            .add(column::x, x));
  }
}

Row fit_row(Row row, const Quantity& quantity, const Points& points, const std::string& against) {
  std::map<int64_t, std::pair<std::vector<double>, std::vector<double>>> curves;  // by seed
  std::map<std::string, int64_t> left_out;
  for (const auto& [x, by_seed] : points.by_x) {
    for (const auto& [seed, value] : by_seed) {
      if (!std::isfinite(value)) {
        ++left_out["not finite"];
      } else if (value <= 0 || x <= 0) {
        ++left_out["not positive"];
      } else if (saturated(quantity, value)) {
        ++left_out[fmt::format("saturated, above {}", runs::kSaturatedUpdate)];
      } else {
        curves[seed].first.push_back(x);
        curves[seed].second.push_back(value);
      }
    }
  }

  std::vector<double> exponents;
  std::vector<double> prefactors;
  std::vector<double> scatters;
  std::set<double> fitted;
  for (const auto& [seed, curve] : curves) {
    if (curve.first.size() < kLeastPoints) continue;
    const PowerLaw law = fit_power_law(curve.first, curve.second);
    exponents.push_back(law.exponent);
    prefactors.push_back(law.prefactor);
    scatters.push_back(law.scatter);
    fitted.insert(curve.first.begin(), curve.first.end());
  }
  std::set<double> depths;
  for (const double x : fitted) depths.insert(double(points.depth_at.at(x)));
  const std::string values = against == "depth" ? "depths" : "values of " + against;

  if (points.by_x.size() < kLeastPoints) left_out.clear();  // no point was in the way of a fit
  std::vector<std::string> notes;
  if (exponents.empty()) {
    notes.push_back(fmt::format("no fit: fewer than {} {}", kLeastPoints, values));
  } else if (const size_t short_seeds = curves.size() - exponents.size(); short_seeds > 0) {
    notes.push_back(
        fmt::format("{} of {} seeds left out (too few {})", short_seeds, curves.size(), values));
  }
  const double scatter = geometric_mean(scatters).mean;
  if (scatter > kMostScatter) notes.emplace_back("not a power law");
  int64_t total_left_out = 0;
  for (const auto& [reason, count] : left_out) {
    notes.push_back(fmt::format("{} left out ({})", counted(count, "value"), reason));
    total_left_out += count;
  }
  return row.add_mean(column::exponent, exponents)
      .add(column::prefactor, geometric_mean(prefactors).mean)
      .add(column::scatter, scatter)
      .add_flag(column::power_law, scatter <= kMostScatter)
      .add(column::depths, std::ssize(depths))
      .add(column::min_depth, depths.empty() ? kNone : *depths.begin())
      .add(column::max_depth, depths.empty() ? kNone : *depths.rbegin())
      .add(column::left_out, total_left_out)
      .add(column::note, fmt::to_string(fmt::join(notes, "; ")))
      .add(column::against, against)
      .add(column::points, std::ssize(fitted))
      .add(column::min_x, fitted.empty() ? kNone : *fitted.begin())
      .add(column::max_x, fitted.empty() ? kNone : *fitted.rbegin());
}

}  // namespace

Scaling scaling_tables(const std::vector<Group>& groups, const std::vector<Quantity>& quantities,
                       const std::string& against) {
  const RowHeads head(groups);
  Scaling scaling;
  for (size_t q = 0; q < quantities.size(); ++q) {
    const Quantity& quantity = quantities[q];
    const OptionNames ignored = ignored_options(quantity, against);
    const std::vector<Family> all = families(groups, ignored, {});
    for (const size_t stack : {0, 1}) {
      for (const Family& family : all) {
        const Points points = quantity.stat == kInterpolatedRate ? collect_best_rates(family)
                                                                 : collect(family, q, stack);
        const bool two_stacks = points.by_layer && family.first().encoder_blocks > 0;
        if (points.by_x.empty() || (stack == 1 && !two_stacks)) continue;
        Row row = head(family, ignored);
        row.add(column::lr, ignored.contains("lr") ? kNone : family.first().lr)
            .add(column::quantity, quantity.name(points.by_layer))
            .add(column::step, quantity.step == kLastStep ? family.first().steps : quantity.step)
            .add(column::stack, two_stacks ? (stack == 0 ? "encoder" : "decoder") : "");
        add_points(row, quantity, points, against, scaling.points);
        scaling.fits.push_back(fit_row(row, quantity, points, against));
      }
    }
  }
  return scaling;
}

}  // namespace depthscope::compare
