// Signals that ask a study to save and end.
#pragma once

#include <atomic>

namespace depthscope::study {

// From now on SIGINT, SIGTERM, the schedulers' warnings (SIGUSR1, SIGUSR2, SIGXCPU) and, unless
// nohup has it ignored, SIGHUP set stop_requested(). A write past `ulimit -f` fails like one to a
// full disk, and progress that no one reads any longer is dropped.
void catch_signals();

const std::atomic<bool>& stop_requested();

// The first that arrived, or 0.
int stop_signal();

}  // namespace depthscope::study
