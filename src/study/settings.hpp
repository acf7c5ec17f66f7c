// How a study is carried out. None of this changes what a run is.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "study/folder.hpp"
#include "train/run.hpp"

namespace depthscope::study {

struct Settings {
  Folder folder;
  int threads = 1;
  std::optional<int64_t> memory = {};
  int shard = 0;
  int shards = 1;
  double checkpoint_seconds = 600;
  bool keep_state = false;
  bool quiet = false;
  bool json_progress = false;
  bool require_progress = false;
  std::string isa = {};
  std::string command = {};  // for the run files
  // If set, it is asked after each milestone whether to give a run up, and a run that was given up
  // earlier counts as done.
  std::function<bool(const RunOptions&, train::Course)> gives_up = nullptr;
  // If set, it is asked of each complete run's file for the steps around the onset, which are then
  // recorded too.
  std::function<stats::StepRange(const std::filesystem::path&)> steps_around_onset = nullptr;

  bool counts_as_done(const RunState& state) const {
    if (state.awaits_onset && steps_around_onset != nullptr) return false;
    return state.status == Status::complete || (state.was_given_up && gives_up != nullptr);
  }
};

}  // namespace depthscope::study
