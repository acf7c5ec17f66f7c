#include "report/quantity.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "base/error.hpp"
#include "base/names.hpp"
#include "options/option.hpp"
#include "report/estimate.hpp"
#include "stats/catalogue.hpp"

namespace depthscope::report {
namespace {

std::vector<std::string> reduction_names() {
  return {"last", "first", "ratio", "growth", "mean", "max"};
}

std::vector<std::string> whole_run_stats() {
  return {"final_loss", "eval_loss", "seconds_per_step", kInterpolatedRate};
}

std::vector<Stack> read_stacks(const store::Reader& file) {
  const int64_t layers = file.shape("layer").at(0);
  const bool ffn_only = file.text("block_type") == "ffn";
  std::vector<Stack> stacks;
  int64_t used = 0;
  const auto add = [&](const char* name, const char* depth, int64_t layers_per_block) {
    const int64_t blocks = file.integer(depth);
    if (blocks < 1 || layers_per_block < 1 || blocks > (layers - used) / layers_per_block) {
      throw InputError(fmt::format("{}: its {} of {} does not fit its {} layers",
                                   file.path().string(), depth, blocks, layers));
    }
    stacks.push_back({name, used, blocks, layers_per_block});
    used += blocks * layers_per_block;
  };
  if (file.text("arch") == "encoder-decoder") add("encoder", "encoder_depth", ffn_only ? 1 : 2);
  add(stacks.empty() ? "" : "decoder", "depth",
      (layers - used) / std::max<int64_t>(file.integer("depth"), 1));
  return stacks;
}

template <class Iterator>
double first_value(const Iterator& begin, int64_t count) {
  const auto found = std::find_if(begin, begin + count, [](double v) { return !std::isnan(v); });
  return found == begin + count ? kNone : *found;
}

std::optional<stats::Axes> axes_of(const std::string& dataset) {
  for (const stats::Entry& entry : stats::catalogue()) {
    if (entry.statistic().name == dataset) return entry.definition->axes;
  }
  return std::nullopt;
}

// A run records what is too small for a double as the smallest one: a bound, not a measurement.
double measured(double value) {
  return value == std::numeric_limits<double>::min() ? kNone : value;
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

bool Quantity::of_whole_run() const { return std::ranges::count(whole_run_stats(), stat) > 0; }

std::string Quantity::name(bool by_layer) const {
  return by_layer ? stat + ":" + reduction_names()[static_cast<size_t>(reduction)] : stat;
}

std::span<const double> Stack::part_of(const std::vector<double>& row) const {
  return std::span(row).subspan(first_layer, blocks * layers_per_block);
}

std::string Stack::block_name(int64_t layer_in_stack) const {
  return fmt::format("{}{}block {}", name, name.empty() ? "" : " ",
                     layer_in_stack / layers_per_block);
}

double Stack::reduce(const std::vector<double>& row, Reduction reduction, bool failed) const {
  const std::span<const double> values = part_of(row);
  const int64_t searched = failed ? layers_per_block : std::ssize(values);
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

Recording::Recording(const std::filesystem::path& path, const AddedStatistics& added)
    : file_(path), stacks_(read_stacks(file_)), steps_(file_.read<int64_t>("step")) {
  const std::vector<std::string> matrices = file_.read_strings("matrix");
  matrices_ = matrices.size();
  const store::Shape whole{std::ssize(steps_), file_.shape("layer").at(0), std::ssize(matrices)};
  for (const std::string& dataset : file_.datasets()) {
    const store::Shape shape = file_.shape(dataset);
    if (shape == whole) {
      for (size_t m = 0; m < matrices_; ++m) {
        sources_[dataset + "_" + matrices[m]] = {dataset, Axes::matrix, m};
      }
    } else if (shape == store::Shape{whole[0], whole[1]}) {
      sources_[dataset] = {dataset, Axes::layer};
    } else if (axes_of(dataset) == stats::Axes::step) {
      sources_[dataset] = {dataset, Axes::step};
    } else if (axes_of(dataset) == stats::Axes::train_step) {
      sources_[dataset] = {dataset, Axes::train_step};
    }
  }
  if (added.empty()) return;
  if (const auto own = added.find(file_.text("run")); own != added.end()) {
    for (const auto& [stat, values] : own->second) add(stat, values);
  }
}

void Recording::add(const std::string& stat, const std::vector<AddedValue>& values) {
  if (!sources_.try_emplace(stat, Source{stat, Axes::layer}).second) {
    throw BadAddedStatistic(fmt::format("--added: '{}' is a built-in statistic", stat));
  }
  const int64_t layers = file_.shape("layer").at(0);
  auto& rows = added_[stat];
  for (const auto& [step, layer, value] : values) {
    if (layer < 0 || layer >= layers || !std::ranges::binary_search(steps_, step)) {
      throw BadAddedStatistic(fmt::format("--added: {} has not recorded sublayer {} at step {}",
                                          file_.text("run"), layer, step));
    }
    rows.try_emplace(step, layers, kNone).first->second[layer] = value;
  }
}

std::vector<std::string> Recording::stat_names() const {
  std::vector<std::string> names = whole_run_stats();
  for (const auto& entry : sources_) names.push_back(entry.first);
  return names;
}

std::vector<double> Recording::row(const std::string& stat, int64_t step) const {
  const auto found = sources_.find(stat);
  if (found == sources_.end()) return {};
  const Source& source = found->second;
  if (step == kLastStep) step = file_.integer("steps");
  if (const auto rows = added_.find(stat); rows != added_.end()) {
    return rows->second.contains(step) ? rows->second.at(step) : std::vector<double>();
  }
  const bool every_step = source.axes == Axes::train_step;
  const auto [first, last] = std::equal_range(steps_.begin(), steps_.end(), step);
  if (every_step ? step >= file_.shape(source.dataset).at(0) : first == last) return {};
  const int64_t index = every_step ? step : first - steps_.begin();

  std::vector<double> values = file_.read_row(source.dataset, index);
  if (source.axes != Axes::matrix) return values;
  std::vector<double> of_matrix;
  for (size_t i = source.matrix; i < values.size(); i += matrices_) of_matrix.push_back(values[i]);
  return of_matrix;
}

Measurement Recording::measure(const Quantity& quantity) const {
  if (quantity.of_whole_run()) {
    if (!file_.attributes().contains(quantity.stat)) return {};
    return {false, {file_.number(quantity.stat)}};
  }
  const std::vector<double> values = row(quantity.stat, quantity.step);
  if (values.empty() || sources_.at(quantity.stat).axes < Axes::layer) return {false, values};
  Measurement measurement{true, {}};
  const int64_t step = quantity.step == kLastStep ? file_.integer("steps") : quantity.step;
  const bool failed = step == file_.integer("failure_step");
  for (const Stack& stack : stacks_) {
    measurement.values.push_back(stack.reduce(values, quantity.reduction, failed));
  }
  return measurement;
}

}  // namespace depthscope::report
