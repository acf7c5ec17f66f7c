// A study's folder: for each run a file NAME.h5, and at times checkpoints whose names begin with
// NAME.checkpoint, the folder NAME.activations, and the hidden .NAME.lock and .NAME.onset.
#pragma once

#include <array>
#include <filesystem>
#include <stdexcept>
#include <string>

#include "options/run_spec.hpp"
#include "store/reader.hpp"

namespace depthscope::study {

enum class Status { missing, interrupted, complete, unreadable, outdated };
inline constexpr std::array kStatuses{Status::complete, Status::interrupted, Status::missing,
                                      Status::unreadable, Status::outdated};
const char* status_name(Status status);

struct RunState {
  Status status = Status::missing;
  std::string label = {};     // in the file
  std::string problem = {};   // why it is unreadable or outdated
  bool was_given_up = false;  // by a search; the status is then that of a run without a file
  bool awaits_onset = false;  // it is complete, but the steps around an onset may be missing
};

inline constexpr const char* kCheckpointExtension = ".checkpoint";

class Folder {
 public:
  explicit Folder(std::filesystem::path path) : path_(std::move(path)) {}

  const std::filesystem::path& path() const { return path_; }
  std::filesystem::path run_file(const options::RunSpec& run) const;
  std::filesystem::path checkpoint(const options::RunSpec& run) const;
  // From before the run's loss stopped falling, so that an onset is quick to reach again.
  std::filesystem::path earlier_checkpoint(const options::RunSpec& run) const;
  std::filesystem::path branch_point(const options::RunSpec& branch) const;  // its parent's state
  // An empty file, from before the run is complete until any onset has been recorded.
  std::filesystem::path onset_mark(const options::RunSpec& run) const;
  std::filesystem::path activations(const options::RunSpec& run) const;
  std::filesystem::path lock(const options::RunSpec& run) const;

  RunState state(const options::RunSpec& run) const;

  // Creates the folder, also if it was removed meanwhile. Throws if it cannot be written.
  void prepare() const;
  // Calls `write` in the prepared folder. The folder may be removed in the middle of that, so a
  // failure is tried once more.
  template <class Write>
  auto writing(const Write& write) const {
    try {
      prepare();
      return write();
    } catch (const std::runtime_error&) {
      prepare();
      return write();
    }
  }
  // Removes what a process left that was killed just as it completed `run`.
  void tidy(const options::RunSpec& run) const;

 private:
  std::filesystem::path path_;
};

// Unless --keep-state made it.
void remove_unless_kept(const std::filesystem::path& checkpoint);

// Tells other processes, also on other hosts, that a run is being worked on. It ends with its
// process. Files are safe without it: it only saves doing a run twice.
class RunLock {
 public:
  explicit RunLock(std::filesystem::path path);
  RunLock(const RunLock&) = delete;
  RunLock& operator=(const RunLock&) = delete;
  ~RunLock();

  // False if another process holds it. On a file system without locks, true.
  bool held() const { return descriptor_ >= 0; }

 private:
  std::filesystem::path path_;
  int descriptor_ = -1;
};

}  // namespace depthscope::study
