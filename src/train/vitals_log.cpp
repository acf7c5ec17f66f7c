#include "train/vitals_log.hpp"

#include <algorithm>

#include "model/initial.hpp"

namespace depthscope::train {

using stats::kVitals;

namespace {

std::vector<stats::Stack> stacks_in(const model::StageMap& stages) {
  std::vector<stats::Stack> stacks;
  for (int64_t stage = 0; stage < stages.shape().stages; ++stage) {
    const model::StageInfo info = stages.info(stage);
    if (info.part != model::Part::block) continue;
    if (info.block == 0) stacks.push_back({"", info.first_layer, 0, info.sublayers});
    ++stacks.back().blocks;
  }
  return stacks;
}

std::vector<double> initial_stds_in(const model::ParameterTable& table) {
  const model::StageMap& stages = table.stages();
  if (stages.architecture().is_pretrained) return {};
  std::vector<double> stds(stages.layers() * table.matrices(), std::nan(""));
  table.for_homes([&](const model::Home& home) {
    if (!home.parameter->is_block_matrix()) return;
    const model::ParameterKey& key = home.parameter->key;
    const int64_t layer = stages.info(home.stage).first_layer + key.sublayer;
    stds[layer * table.matrices() + home.parameter->matrix] = model::initial_std(table, home);
  });
  return stds;
}

}  // namespace

VitalsLog::VitalsLog(const RunOptions& options, const model::ParameterTable& table)
    : stacks_(stacks_in(table.stages())),
      tracker_(stacks_, table.matrices(), double(table.stages().shape().width)),
      initial_stds_(initial_stds_in(table)),
      last_step_(options.training.steps) {
  scratch_.reserve(table.stages().layers());
  if (last_step_ > 0) courses_before_last_.reserve(tracker_.courses().size());
  for (auto& values : values_) values.assign(options.training.steps + 1, stats::Vitals::kUnknown);
}

int64_t VitalsLog::bytes(const RunOptions& options, const model::ParameterTable& table) {
  const model::StageMap& stages = table.stages();
  return (std::ssize(kVitals) * (options.training.steps + 1) +
          stages.layers() * (1 + table.matrices())) *
             int64_t{sizeof(double)} +
         (options.training.steps > 0 ? 2 : 1) *
             stats::DepartureTracker::bytes(stages.layers(), table.matrices());
}

void VitalsLog::note(const History& history, bool has_overflowed) {
  const int64_t step = history.steps_done();
  const auto row = [this, &history](std::string_view name) {
    if (name == "matrix_std") return std::span<const double>(initial_stds_);
    const Series* const series = history.find(name);
    return series == nullptr ? std::span<const double>() : history.current(*series);
  };
  stats::Vitals vitals = stats::vitals_of(stacks_, row, history.at_milestone(), scratch_);
  // After an overflow, only the steps that every run records are sure to have been repeated.
  if (has_overflowed && step > 1 && step < last_step_)
    vitals.gradient_reach = stats::Vitals::kUnknown;
  // A longer run computes the last step again, from the courses that were before it.
  if (step == last_step_ && step > 0)
    courses_before_last_.assign(tracker_.courses().begin(), tracker_.courses().end());
  vitals.track(tracker_, row, step == 0 ? 0 : 1);
  for (size_t i = 0; i < kVitals.size(); ++i) {
    values_[i][step] = vitals.*kVitals[i].field;
  }
}

std::vector<stats::Vitals> VitalsLog::first(int64_t steps) const {
  std::vector<stats::Vitals> vitals(steps);
  for (size_t i = 0; i < kVitals.size(); ++i) {
    for (int64_t step = 0; step < steps; ++step) vitals[step].*kVitals[i].field = values_[i][step];
  }
  return vitals;
}

void VitalsLog::write(store::Writer& file, int64_t steps) const {
  for (size_t i = 0; steps > 0 && i < kVitals.size(); ++i) {
    file.array<double>(kVitals[i].path, {steps}, std::span(values_[i]).first(steps));
  }
}

void VitalsLog::load(const store::Reader& file, int64_t steps) {
  for (size_t i = 0; i < kVitals.size(); ++i) {
    if (file.has(kVitals[i].path))
      file.read_into<double>(kVitals[i].path, std::span(values_[i]).first(steps));
  }
}

}  // namespace depthscope::train
