#include "study/signals.hpp"

#include <csignal>
#include <initializer_list>

namespace depthscope::study {
namespace {

std::atomic<int> first_signal = 0;
std::atomic<bool> stop = false;

void request_stop(int signal) {
  int none = 0;
  first_signal.compare_exchange_strong(none, signal);
  stop = true;
}

}  // namespace

void catch_signals() {
  struct sigaction action {};
  action.sa_handler = request_stop;
  action.sa_flags = SA_RESTART;
  for (const int signal : {SIGINT, SIGTERM, SIGUSR1, SIGUSR2, SIGXCPU}) {
    sigaction(signal, &action, nullptr);
  }
  struct sigaction hang_up {};
  sigaction(SIGHUP, nullptr, &hang_up);
  if (hang_up.sa_handler != SIG_IGN) sigaction(SIGHUP, &action, nullptr);
  std::signal(SIGXFSZ, SIG_IGN);
  std::signal(SIGPIPE, SIG_IGN);
}

const std::atomic<bool>& stop_requested() { return stop; }

int stop_signal() { return first_signal; }

}  // namespace depthscope::study
