#include "runs/quantity.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "base/estimate.hpp"
#include "base/names.hpp"
#include "options/option.hpp"

namespace depthscope::runs {
namespace {

std::vector<std::string> reduction_names() {
  return {"last", "first", "ratio", "growth", "mean", "max"};
}

template <class Iterator>
double first_value(const Iterator& begin, int64_t count) {
  const auto found = std::find_if(begin, begin + count, [](double v) { return !std::isnan(v); });
  return found == begin + count ? kNone : *found;
}

// A run records what is too small for a double as the smallest one: a bound, not a measurement.
double measured(double value) {
  return value == std::numeric_limits<double>::min() ? kNone : value;
}

// First and last are the outermost sublayers that have a value. In a row that `failed`, a NaN may
// also be a value that was lost, so they must then lie in the first and the last block.
double reduce(const Stack& stack, const std::vector<double>& row, Reduction reduction,
              bool failed) {
  const std::span<const double> values = stack.part_of(row);
  const int64_t searched = failed ? stack.layers_per_block : std::ssize(values);
  const double first = first_value(values.begin(), searched);
  const double last = first_value(values.rbegin(), searched);
  if (reduction == Reduction::first) return measured(first);
  if (reduction == Reduction::last) return measured(last);
  if (reduction == Reduction::ratio) return measured(first) / measured(last);
  if (reduction == Reduction::growth) return measured(last) / measured(first);

  if (std::isnan(first) || std::isnan(last)) return kNone;  // the pass broke off inside the stack
  std::vector<double> known(values.begin(), values.end());
  std::erase_if(known, [](double value) { return std::isnan(value); });
  const double largest = measured(std::ranges::max(known));
  if (reduction == Reduction::max || std::isnan(largest)) return largest;
  return std::accumulate(known.begin(), known.end(), 0.0) / static_cast<double>(known.size());
}

}  // namespace

Quantity Quantity::parse(const std::string& typed, std::optional<int64_t> step,
                         const AddedStatistics& added) {
  const std::string text = typed.substr(0, typed.find('@'));
  if (text != typed) {
    const options::Domain steps{.type = options::Domain::Type::count, .most = 1e8};
    const std::string own = folded(typed.substr(text.size() + 1));
    step =
        own == "last" ? kLastStep : std::stoll(canonical(steps, own, "what follows '@' in --stat"));
  }
  const size_t colon = text.find(':');
  Quantity quantity{.stat = folded(text.substr(0, colon))};
  std::replace(quantity.stat.begin(), quantity.stat.end(), '-', '_');
  // The name of a learned value comes from a formula, where letter case matters.
  constexpr std::string_view kLearned = "learned_";
  if (quantity.stat.starts_with(kLearned)) {
    quantity.stat = std::string(kLearned) + text.substr(0, colon).substr(kLearned.size());
  }
  for (const auto& run : added) {
    for (const auto& [name, values] : run.second) {
      const bool is_exact = name == text.substr(0, colon);
      if (!is_exact && (quantity.is_added || folded(name) != folded(quantity.stat))) continue;
      quantity.stat = name;
      quantity.is_added = true;
    }
  }
  if (colon != std::string::npos) {
    quantity.reduction = static_cast<Reduction>(
        one_of("what follows ':' in --stat", text.substr(colon + 1), reduction_names()));
  }
  const bool needs_update = quantity.stat == "model_update" || quantity.stat == "update_ratio" ||
                            quantity.stat == "weights_unchanged";
  quantity.step = quantity.of_whole_run() ? kLastStep : step.value_or(needs_update ? 1 : 0);
  return quantity;
}

bool Quantity::of_whole_run() const {
  return stat == "final_loss" || stat == "eval_loss" || stat == "eval_accuracy" ||
         stat == "seconds_per_step" || stat == kInterpolatedRate;
}

std::string Quantity::name(bool by_layer) const {
  return by_layer ? stat + ":" + reduction_names()[static_cast<size_t>(reduction)] : stat;
}

Measurement measure(const Recording& recording, const Quantity& quantity) {
  const Header& header = recording.header();
  if (quantity.of_whole_run()) {
    if (!header.attributes.contains(quantity.stat)) return {};
    return {false, {header.number(quantity.stat)}};
  }
  const std::vector<double> values = recording.row(quantity.stat, quantity.step);
  if (values.empty() || !recording.is_by_layer(quantity.stat)) return {false, values};
  Measurement measurement{true, {}};
  const double step = quantity.step == kLastStep ? header.number("steps") : double(quantity.step);
  for (const Stack& stack : recording.stacks()) {
    measurement.values.push_back(
        reduce(stack, values, quantity.reduction, step == header.number("failure_step")));
  }
  return measurement;
}

}  // namespace depthscope::runs
