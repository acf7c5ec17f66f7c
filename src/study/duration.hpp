// How long runs would take on this machine, if nothing else used it.
#pragma once

#include "study/job.hpp"
#include "study/settings.hpp"

namespace depthscope::study {

class Duration {
 public:
  // Times the machine, for some hundredths of a second.
  Duration(const Settings& settings, const MemoryLimit& memory);

  // Adds what the job has left to do, and returns the seconds that this would take by itself.
  double add(const Job& job, Status status);
  // Of the jobs that were added since the last call, side by side.
  double take_total();

 private:
  double share_left(const Job& job, Status status) const;

  const Settings& settings_;
  double effort_per_second_, bytes_;
  int cores_;
  double thread_seconds_ = 0, byte_seconds_ = 0, longest_ = 0;
};

}  // namespace depthscope::study
