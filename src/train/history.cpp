#include "train/history.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <stdexcept>

#include "stats/milestones.hpp"

namespace depthscope::train {
namespace {

using stats::Axes;

bool is_scheduled(int64_t step, int64_t every, int64_t last) {
  if (step <= 1 || step == last) return true;
  return every > 0 ? step % every == 0 : stats::passes_milestone(step - 1, step);
}

// A step whose activations are saved is recorded too.
std::set<int64_t> added_steps(const RunOptions& options) {
  if (!options.record.save_activations) return {};
  const int64_t last = options.training.steps;
  std::set<int64_t> steps = options.record.activation_steps.up_to(last);
  std::erase_if(
      steps, [&](int64_t step) { return is_scheduled(step, options.record.record_every, last); });
  return steps;
}

bool has(const model::StageMap& stages, stats::Needs needs) {
  switch (needs) {
    case stats::Needs::several_streams:
      return stages.observed_streams() > 1;
    case stats::Needs::mixing_matrix:
      return stages.scheme().mixes_streams();
    case stats::Needs::depth_weights:
      return stages.scheme().weighs_earlier();
    case stats::Needs::experts:
      return stages.architecture().experts > 0;
    case stats::Needs::nothing:
      break;
  }
  return true;
}

// The run's series, without their values.
std::vector<Series> series_of(const RunOptions& options, const model::ParameterTable& table) {
  const model::StageMap& stages = table.stages();
  std::vector<Series> series;
  const stats::Selection recorded = options.recorded_statistics();
  for (const stats::Entry& entry : stats::catalogue()) {
    if (!recorded.has(entry) || !has(stages, entry.definition->needs)) continue;
    const std::string name(entry.statistic().name);
    const Axes axes = entry.definition->axes;
    if (axes == Axes::step_layer_learned) {
      for (int i = 0; i < std::ssize(stages.scheme().learned()); ++i) {
        series.push_back(
            {name + "_" + stages.scheme().learned()[i].name, &entry, i, stages.layers()});
      }
      continue;
    }
    const int64_t per_layer = axes == Axes::step_layer_matrix ? table.matrices() : 1;
    series.push_back({name, &entry, 0,
                      axes >= Axes::step_layer       ? stages.layers() * per_layer
                      : axes == Axes::step_parameter ? table.tensors()
                                                     : 1});
  }
  return series;
}

int64_t most_recorded(const RunOptions& options, int64_t dense) {
  return std::min(History::recorded_count(options) + dense, options.training.steps + 1);
}

int64_t steps_held(const Series& series, const RunOptions& options, int64_t dense) {
  return series.definition().axes == Axes::train_step ? options.training.steps + 1
                                                      : most_recorded(options, dense);
}

int64_t waiting_values(const Series& series) {
  return series.definition().reads == stats::Reads::changes ? series.step_size : 0;
}

}  // namespace

int64_t History::recorded_count(const RunOptions& options) {
  const int64_t steps = options.training.steps, every = options.record.record_every;
  int64_t count = 1 + std::ssize(added_steps(options));
  if (every > 0 && steps > 1) return count + (steps + every - 1) / every + (every > 1 ? 1 : 0);
  for (int64_t step = 0; step < steps; step = stats::next_milestone(step)) ++count;
  return count;
}

int64_t History::bytes(const RunOptions& options, const model::ParameterTable& table) {
  auto values = double(most_recorded(options, stats::kDenseSteps));
  for (const Series& series : series_of(options, table)) {
    values += double(series.step_size) * double(steps_held(series, options, stats::kDenseSteps)) +
              double(waiting_values(series));
  }
  return static_cast<int64_t>(std::min(values * sizeof(double), 0x1p60));
}

History::History(const RunOptions& options, const model::ParameterTable& table,
                 stats::StepRange dense)
    : last_step_(options.training.steps),
      record_every_(options.record.record_every),
      added_steps_(added_steps(options)),
      series_(series_of(options, table)) {
  for (int64_t step = dense.begin; step < dense.end; ++step) added_steps_.insert(step);
  recorded_.reserve(most_recorded(options, dense.size()));
  for (Series& series : series_) {
    series.values.assign(series.step_size * steps_held(series, options, dense.size()),
                         std::nan(""));
    series.of_last_update.assign(waiting_values(series), std::nan(""));
  }
}

bool History::due() const {
  return is_scheduled(steps_done_, record_every_, last_step_) || added_steps_.contains(steps_done_);
}

bool History::at_milestone() const { return is_scheduled(steps_done_, 0, last_step_); }

const Series* History::find(std::string_view name) const {
  const auto found = std::ranges::find(series_, name, &Series::name);
  return found == series_.end() ? nullptr : &*found;
}

const Series& History::basic(std::string_view name) const {
  if (const Series* series = find(name)) return *series;
  throw std::logic_error("there is no basic statistic " + std::string(name));
}

size_t History::count_before(const Series& series, int64_t step) const {
  if (series.definition().axes == Axes::train_step) return series.step_size * step;
  return series.step_size * (std::ranges::lower_bound(recorded_, step) - recorded_.begin());
}

std::span<double> History::current(Series& series) const {
  const bool every_step = series.definition().axes == Axes::train_step;
  return std::span(series.values)
      .subspan(series.step_size * (every_step ? steps_done_ : std::ssize(recorded_)),
               series.step_size);
}

std::span<const double> History::current(const Series& series) const {
  return std::span(series.values).subspan(count_before(series, steps_done_), series.step_size);
}

void History::finish_step(bool record) {
  if (record) recorded_.push_back(steps_done_);
  ++steps_done_;
}

void History::take_steps(const store::Reader& file, const std::string& group, int64_t end) {
  // A checkpoint of format 1 or 2 does not list its steps, which are those that are due.
  const bool is_listed = file.has(group + "step");
  std::vector<int64_t> stored = is_listed ? file.read<int64_t>(group + "step") : recorded_;
  const bool ends_in_failure = group.empty() && file.integer("failure_step") + 1 == end;
  for (Series& series : series_) {
    if (steps_done_ < end) std::ranges::fill(current(series), std::nan(""));
  }
  const int64_t first = steps_done_;
  while (steps_done_ < end) {
    if (!is_listed && due()) stored.push_back(steps_done_);
    finish_step(std::ranges::binary_search(stored, steps_done_) &&
                (due() || (ends_in_failure && steps_done_ + 1 == end)));
  }
  for (Series& series : series_) {
    const bool every_step = series.definition().axes == Axes::train_step;
    if (!file.has(group + series.name)) continue;
    const store::Shape shape = file.shape(group + series.name);
    const int64_t size = std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies());
    if (size != series.step_size * (every_step ? end : std::ssize(stored))) continue;
    file.read_pieces<double>(group + series.name, [&](int64_t at, std::span<const double> piece) {
      while (!piece.empty()) {
        const int64_t row = at / series.step_size, within = at % series.step_size;
        const int64_t step = every_step ? row : stored[row];
        const int64_t count = std::min(std::ssize(piece), series.step_size - within);
        if (step >= first && (every_step || std::ranges::binary_search(recorded_, step))) {
          std::copy_n(piece.begin(), count, &series.values[count_before(series, step) + within]);
        }
        piece = piece.subspan(count);
        at += count;
      }
    });
  }
}

}  // namespace depthscope::train
