// How a study is carried out. None of this changes what a run is.
#pragma once

#include <optional>
#include <string>

#include "study/folder.hpp"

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
};

}  // namespace depthscope::study
