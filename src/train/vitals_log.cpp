#include "train/vitals_log.hpp"

#include <algorithm>

namespace depthscope::train {

using stats::kVitals;

VitalsLog::VitalsLog(const RunOptions& options, const model::StageMap& stages) {
  for (int64_t stage = 0; stage < stages.shape().stages; ++stage) {
    const model::StageInfo info = stages.info(stage);
    if (info.part != model::Part::block) continue;
    if (info.block == 0) stacks_.push_back({"", info.first_layer, 0, info.sublayers});
    ++stacks_.back().blocks;
  }
  scratch_.reserve(stages.layers());
  for (auto& values : values_) values.assign(options.training.steps + 1, stats::Vitals::kUnknown);
}

int64_t VitalsLog::bytes(const RunOptions& options, const model::StageMap& stages) {
  return (std::ssize(kVitals) * (options.training.steps + 1) + stages.layers()) *
         int64_t{sizeof(double)};
}

void VitalsLog::note(const History& history, bool has_gradient) {
  const auto row = [&](std::string_view name) {
    const Series* const series = history.find(name);
    return series == nullptr ? std::span<const double>() : history.current(*series);
  };
  stats::Vitals vitals = stats::vitals_of(stacks_, row, history.at_milestone(), scratch_);
  if (!has_gradient) vitals.gradient_reach = stats::Vitals::kUnknown;
  for (size_t i = 0; i < kVitals.size(); ++i) {
    values_[i][history.steps_done()] = vitals.*kVitals[i].field;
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
  for (size_t i = 0; i < kVitals.size() && file.has(kVitals[i].path); ++i) {
    file.read_into<double>(kVitals[i].path, std::span(values_[i]).first(steps));
  }
}

}  // namespace depthscope::train
