// How far each step has left the run's own course, and where. The onset is chosen among these.
#pragma once

#include <array>
#include <functional>
#include <limits>
#include <string_view>
#include <vector>

#include "stats/stack.hpp"

namespace depthscope::stats {

// A statistic's values in one step, by its name; empty if there are none. They need only last until
// the next call.
using RowOf = std::function<std::span<const double>(std::string_view)>;

// In the order of cause and effect within a step. Their numbers are stored in run files.
enum class Signal { weights, update, logits, branch, stream, gradient };

// The factors that healthy runs hardly reach. They were set on the tuning half of
// experiments/onset.
inline constexpr std::array kClearDeparture{4.0, 8.0, 10.0, 10.0, 3.0, 9.0};

struct Departure {
  static constexpr double kNowhere = std::numeric_limits<double>::quiet_NaN();

  Signal signal = Signal::weights;
  double factor = kNowhere;
  double layer = kNowhere;   // −1 outside the blocks
  double matrix = kNowhere;  // on the file's axis, or one of Outer; none for an output

  // 1 for a clear departure, and 1/2 for the square root of that factor.
  double strength() const;
};

// A value's course is the moving average of its logarithm. A first value has none, and is held
// against the same value in the neighbouring blocks instead.
class DepartureTracker {
 public:
  DepartureTracker(std::span<const Stack> stacks, int64_t matrices, double width);
  static int64_t bytes(int64_t layers, int64_t matrices);

  // The first clear departure in the order of cause and effect, or else the strongest. `gap` counts
  // the steps since the last call, and is 0 at the first. It allocates nothing.
  Departure next(const RowOf& row, int64_t gap);

  // The one whose updates have been larger of late, as Departure::matrix.
  double faster_of_q_and_k(double layer) const;

  // What a checkpoint stores.
  std::span<double> courses() { return courses_; }
  std::span<const double> courses() const { return courses_; }

 private:
  struct Cells {
    Signal signal;
    int64_t per_layer;  // 0 outside the blocks
    std::span<double> courses;
  };
  std::span<double> logs_of(std::span<const double> values, double floor);
  std::span<double> outer_logs(const RowOf& row, std::span<const std::string_view> names,
                               double floor);
  std::span<double> amplifications(const RowOf& row, double least);
  double of_neighbours(std::span<const double> logs, int64_t layer, int64_t cell,
                       int64_t per_layer) const;
  void follow(const Cells& cells, std::span<const double> logs, bool asks_neighbours);
  void offer(const Departure& found);

  std::vector<Stack> stacks_;
  int64_t layers_, matrices_;
  double width_;
  std::vector<double> courses_, logs_;
  // Of the step in progress.
  double pull_ = 1;
  Departure chosen_;
  // When one gradient rises, many do, so only that counts which adds most to the squared norm.
  Departure of_gradient_;
  double most_added_ = 0;
};

}  // namespace depthscope::stats
