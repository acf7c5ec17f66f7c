#include "runs/recording.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/brief.hpp"
#include "base/error.hpp"
#include "base/estimate.hpp"
#include "runs/upgrade.hpp"
#include "stats/catalogue.hpp"

namespace depthscope::runs {
namespace {

// Without a depth in the setting, each layer counts as a block.
std::vector<Stack> stacks_of(const store::Reader& file, const Header& header, int64_t layers) {
  std::vector<Stack> stacks;
  int64_t used = 0;
  const auto add = [&](const char* name, const char* option, int64_t size) {
    const double stated = header.number(option);
    const int64_t blocks = stated >= 0 && stated < 1e15 ? int64_t(stated) : layers;
    if (layers > 0 && size == 0 && blocks > 0) size = (layers - used) / blocks;
    if (layers > 0 && (blocks < 1 || size < 1 || blocks > (layers - used) / size)) {
      throw InputError(fmt::format("{}: its {} of {} does not fit its {} layers",
                                   file.path().string(), option, blocks, layers));
    }
    stacks.push_back({name, used, blocks, layers > 0 ? size : 0});
    used += blocks * stacks.back().layers_per_block;
  };
  if (header.text("arch") == "encoder-decoder") {
    const bool is_whole = header.text("block_type") == "ffn" || header.number("whole_blocks") > 0;
    add("encoder", "encoder_depth", is_whole ? 1 : 2);
  }
  add(stacks.empty() ? "" : "decoder", "depth", 0);
  return stacks;
}

// Of a statistic with one value a step. A watched run has some that the catalogue lacks.
std::optional<stats::Axes> axes_of(const store::Reader& file, const Header& header,
                                   const std::string& dataset) {
  for (const stats::Entry& entry : stats::catalogue()) {
    if (entry.statistic().name == dataset) return entry.definition->axes;
  }
  const std::string axis = header.is_watched() ? joined(file.axes(dataset)) : dataset;
  if (axis == "step" && axis != dataset) return stats::Axes::step;
  if (axis == "train_step" && axis != dataset) return stats::Axes::train_step;
  return std::nullopt;
}

const Stack* stack_of(const std::vector<Stack>& stacks, double layer) {
  for (const Stack& stack : stacks) {
    const double within = layer - double(stack.first_layer);
    if (within >= 0 && within < double(stack.blocks * stack.layers_per_block)) return &stack;
  }
  return nullptr;
}

}  // namespace

double block_number(const std::vector<Stack>& stacks, double layer) {
  const Stack* const stack = stack_of(stacks, layer);
  if (stack == nullptr) return kNone;
  return std::floor((layer - double(stack->first_layer)) / double(stack->layers_per_block));
}

std::string block_name(const std::vector<Stack>& stacks, double layer) {
  const Stack* const stack = stack_of(stacks, layer);
  if (stack == nullptr) return "";
  return joined({stack->name, fmt::format("block {:.0f}", block_number(stacks, layer))});
}

Recording::Recording(const std::filesystem::path& path, const AddedStatistics& added)
    : file_(path),
      header_(read_header(file_)),
      layers_(file_.has("layer") ? file_.shape("layer").at(0) : 0),
      stacks_(stacks_of(file_, header_, layers_)) {
  if (file_.has("step")) steps_ = file_.read<int64_t>("step");
  const std::vector<std::string> matrices = labels("matrix");
  matrices_ = matrices.size();
  const store::Shape whole{std::ssize(steps_), layers_, std::ssize(matrices)};
  for (const std::string& dataset : file_.datasets()) {
    const store::Shape shape = file_.shape(dataset);
    if (shape.size() == 2 && axes_of(file_, header_, dataset) == stats::Axes::step_parameter)
      continue;
    if (shape == whole) {
      for (size_t m = 0; m < matrices_; ++m) {
        sources_[dataset + "_" + matrices[m]] = {dataset, Axes::matrix, m};
      }
    } else if (shape == store::Shape{whole[0], whole[1]}) {
      sources_[dataset] = {dataset, Axes::layer};
    } else if (axes_of(file_, header_, dataset) == stats::Axes::step) {
      sources_[dataset] = {dataset, Axes::step};
    } else if (axes_of(file_, header_, dataset) == stats::Axes::train_step) {
      sources_[dataset] = {dataset, Axes::train_step};
    }
  }
  if (added.empty()) return;
  if (const auto own = added.find(header_.text("run")); own != added.end()) {
    for (const auto& [stat, values] : own->second) add(stat, values);
  }
}

void Recording::add(const std::string& stat, const std::vector<AddedValue>& values) {
  if (!sources_.try_emplace(stat, Source{stat, Axes::layer}).second) {
    throw BadAddedStatistic(fmt::format("--added: '{}' is a built-in statistic", stat));
  }
  auto& rows = added_[stat];
  for (const auto& [step, layer, value] : values) {
    if (layer < 0 || layer >= layers_ || !std::ranges::binary_search(steps_, step)) {
      throw BadAddedStatistic(fmt::format("--added: {} has not recorded sublayer {} at step {}",
                                          header_.text("run"), layer, step));
    }
    rows.try_emplace(step, layers_, kNone).first->second[layer] = value;
  }
}

std::vector<std::string> Recording::stat_names() const {
  std::vector<std::string> names;
  names.reserve(sources_.size());
  for (const auto& entry : sources_) names.push_back(entry.first);
  return names;
}

std::vector<double> Recording::row(const std::string& stat, int64_t step) const {
  const auto found = sources_.find(stat);
  if (found == sources_.end()) return {};
  const Source& source = found->second;
  if (step == kLastStep) {
    const bool is_unforeseen = header_.is_watched() && !steps_.empty();
    step = is_unforeseen ? steps_.back() : int64_t(header_.number("steps"));
  }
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

std::vector<double> Recording::whole_row(const std::string& dataset, int64_t step) const {
  const auto source =
      std::ranges::find(sources_, dataset, [](const auto& one) { return one.second.dataset; });
  if (source == sources_.end() || source->second.axes != Axes::matrix) return row(dataset, step);
  const auto [first, last] = std::equal_range(steps_.begin(), steps_.end(), step);
  return first == last ? std::vector<double>() : file_.read_row(dataset, first - steps_.begin());
}

std::vector<std::string> Recording::labels(const std::string& dataset) const {
  return file_.has(dataset) ? file_.read_strings(dataset) : std::vector<std::string>();
}

std::vector<double> Recording::series(const std::string& dataset) const {
  return file_.has(dataset) ? file_.read<double>(dataset) : std::vector<double>();
}

std::vector<stats::Vitals> Recording::vitals() const {
  std::vector<stats::Vitals> vitals(file_.shape("loss").at(0));
  for (const stats::Vital& vital : stats::kVitals) {
    const bool is_logged = header_.is_watched() && vital.field == &stats::Vitals::held_out_loss;
    const std::vector<double> values = series(is_logged ? "held_out_loss" : vital.path);
    for (size_t step = 0; step < std::min(values.size(), vitals.size()); ++step) {
      vitals[step].*vital.field = values[step];
    }
  }
  complete_vitals(*this, vitals);
  if (!file_.has("vitals/departure_factor") && layers_ > 0) track_departures(*this, vitals);
  return vitals;
}

}  // namespace depthscope::runs
