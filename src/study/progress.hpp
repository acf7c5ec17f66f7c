// Everything that a running study says, on standard error. Any thread may call.
#pragma once

#include <chrono>
#include <filesystem>
#include <mutex>
#include <string>

namespace depthscope::study {

using Clock = std::chrono::steady_clock;

double seconds_since(Clock::time_point start);

// "0.3 s", "45 s", "12 min", "3.5 h"
std::string duration_text(double seconds);

class Progress {
 public:
  // With `json`, the bar and the files are lines of JSON, for another program to read.
  // Where runs may yet be added, nothing is said of the time that is left.
  Progress(bool quiet, bool json, bool is_open_ended);
  ~Progress();

  void warn(const std::string& text);  // even when quiet
  void tell(const std::string& text);

  void name_file(const std::filesystem::path& file);  // of a complete run, even when quiet

  void add(size_t runs, double work);
  // Starts the bar and its clock, for this much work.
  void begin(double work);
  void run_ended(const std::string& text);
  // Work that took no time here: resumed, done elsewhere, or cut short by divergence.
  void discount(double work);
  // Redraws the bar on a terminal; elsewhere prints a plain line now and then.
  void update(double work_left);

 private:
  void print(const std::string& line);

  std::mutex mutex_;
  bool quiet_;
  bool json_;
  bool is_open_ended_;
  bool terminal_;
  bool bar_shown_ = false;
  size_t runs_ = 0;
  size_t ended_ = 0;
  double work_ = 0;
  Clock::time_point start_ = Clock::now();
  Clock::time_point last_line_ = start_;
};

}  // namespace depthscope::study
