#include "study/progress.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <iostream>

#include "base/json.hpp"

namespace depthscope::study {
namespace {

constexpr int kBarWidth = 12;
constexpr const char* kClearLine = "\r\033[K";

// Often at first; an all-night log gets a line every five minutes.
double seconds_between_lines(double elapsed) { return std::clamp(elapsed / 10, 10.0, 300.0); }

}  // namespace

double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

std::string duration_text(double seconds) {
  if (seconds < 10) return fmt::format("{:.1f} s", seconds);
  if (seconds < 120) return fmt::format("{:.0f} s", seconds);
  if (seconds < 7200) return fmt::format("{:.0f} min", seconds / 60);
  return fmt::format("{:.1f} h", seconds / 3600);
}

Progress::Progress(bool quiet, bool json, bool is_open_ended)
    : quiet_(quiet),
      json_(json),
      is_open_ended_(is_open_ended),
      terminal_(isatty(STDERR_FILENO) != 0) {}

Progress::~Progress() {
  if (bar_shown_) std::cerr << kClearLine;
}

void Progress::warn(const std::string& text) {
  const std::lock_guard lock(mutex_);
  print("depthscope: " + text);
}

void Progress::tell(const std::string& text) {
  const std::lock_guard lock(mutex_);
  if (!quiet_) print(text);
}

void Progress::name_file(const std::filesystem::path& file) {
  const std::lock_guard lock(mutex_);
  if (json_) print(to_json({{"file", file.string()}}));
}

void Progress::add(size_t runs, double work) {
  const std::lock_guard lock(mutex_);
  runs_ += runs;
  work_ += work;
}

void Progress::begin(double work) {
  const std::lock_guard lock(mutex_);
  work_ = work;
  start_ = Clock::now();
}

void Progress::run_ended(const std::string& text) {
  const std::lock_guard lock(mutex_);
  ++ended_;
  if (!quiet_) print(fmt::format("[{}/{}] {}", ended_, runs_, text));
}

void Progress::discount(double work) {
  const std::lock_guard lock(mutex_);
  work_ -= work;
}

void Progress::update(double work_left) {
  const std::lock_guard lock(mutex_);
  if (quiet_) return;
  const double elapsed = seconds_since(start_);
  const double done = std::clamp(1 - work_left / std::max(work_, 1.0), 0.0, 1.0);
  std::string text = fmt::format("{} of {} runs, {} so far", ended_, runs_, duration_text(elapsed));
  if (!is_open_ended_) text = fmt::format("{}% done, {}", static_cast<int>(100 * done), text);
  if (!is_open_ended_ && done > 0 && elapsed > 2) {
    text += fmt::format(", about {} left", duration_text(elapsed * (1 - done) / done));
  }
  if (json_) {
    print(fmt::format(R"({{"done": {:.4f}, "ended": {}, "runs": {}}})", done, ended_, runs_));
  } else if (terminal_) {
    const std::string filled(static_cast<size_t>(done * kBarWidth), '#');
    std::cerr << fmt::format("{}[{:-<{}}] {}", kClearLine, filled, kBarWidth, text);
    bar_shown_ = true;
  } else if (seconds_since(last_line_) >= seconds_between_lines(elapsed)) {
    print(text);
  }
}

void Progress::print(const std::string& line) {
  std::cerr << (bar_shown_ ? kClearLine : "") + line + "\n";
  bar_shown_ = false;
  last_line_ = Clock::now();
}

}  // namespace depthscope::study
