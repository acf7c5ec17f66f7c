#include "stats/departure.hpp"

#include <algorithm>
#include <cmath>
#include <tuple>
#include <utility>

namespace depthscope::stats {
namespace {

constexpr double kPullPerStep = 0.15;  // of a course towards the latest value
// Values below these do no harm, however fast they grow. That of a gradient is a share of the whole
// gradient's course.
constexpr double kLeastUpdateRatio = 1e-3, kLeastLogit = 10, kLeastGradientShare = 1.0 / 30;

constexpr double kLeastFirstVariance = 1e-8;

constexpr std::array<std::string_view, 3> kOuterUpdates{
    "embedding_update_ratio", "final_norm_update_ratio", "head_update_ratio"};
constexpr std::array<std::string_view, 3> kOuterGradients{"embedding_grad_norm",
                                                          "final_norm_grad_norm", "head_grad_norm"};

// Updates and gradients by matrix and by outer part, logits and the stream by layer, and grad_norm.
int64_t course_count(int64_t layers, int64_t matrices) {
  return 2 * (layers * matrices + std::ssize(kOuterUpdates)) + 2 * layers + 1;
}

bool is_forward(Signal signal) { return signal >= Signal::logits && signal <= Signal::stream; }

// In a forward pass, the earlier layer is the cause.
bool comes_before(const Departure& one, const Departure& other) {
  if (is_forward(one.signal) && is_forward(other.signal) && one.layer != other.layer)
    return one.layer < other.layer;
  return one.signal != other.signal ? one.signal < other.signal : one.factor > other.factor;
}

}  // namespace

double Departure::strength() const {
  return std::log(factor) / std::log(kClearDeparture[size_t(signal)]);
}

DepartureTracker::DepartureTracker(std::span<const Stack> stacks, int64_t matrices, double width)
    : stacks_(stacks.begin(), stacks.end()),
      layers_(stacks.back().first_layer + stacks.back().blocks * stacks.back().layers_per_block),
      matrices_(matrices),
      width_(width),
      courses_(course_count(layers_, matrices), NAN),
      logs_(layers_ * std::max<int64_t>(matrices, 1) + kOuterUpdates.size()) {}

int64_t DepartureTracker::bytes(int64_t layers, int64_t matrices) {
  return (course_count(layers, matrices) + (layers + 1) * matrices) * int64_t{sizeof(double)};
}

// An exact 0 is that of a closed gate, and tells nothing of the course.
std::span<double> DepartureTracker::logs_of(std::span<const double> values, double floor) {
  const std::span<double> logs = std::span(logs_).first(std::min(values.size(), logs_.size()));
  for (size_t i = 0; i < logs.size(); ++i) {
    logs[i] = values[i] == 0 || std::isnan(values[i]) ? NAN : std::log(std::fmax(values[i], floor));
  }
  return logs;
}

std::span<double> DepartureTracker::outer_logs(const RowOf& row,
                                               std::span<const std::string_view> names,
                                               double floor) {
  std::array<double, kOuterUpdates.size()> values{};
  std::ranges::transform(names, values.begin(), [&](std::string_view name) {
    const std::span<const double> value = row(name);
    return value.empty() ? NAN : value.back();
  });
  return logs_of(values, floor);
}

// How much each sublayer enlarges the stream, or the sum that enters its norm. A stream that is
// already large then does not count again in every later layer. A stream that starts tiny grows
// fast in healthy training, so a variance counts as at least `least`, and in a first block as 1.
std::span<double> DepartureTracker::amplifications(const RowOf& row, double least) {
  const std::span<const double> loss = row("loss");
  const bool has_overflowed = !loss.empty() && !std::isfinite(loss.back());
  const std::span<double> logs = std::span(logs_).first(layers_);
  std::ranges::fill(logs, NAN);
  logs_of(row("norm_input_norm"), 0);
  const std::span<const double> variances = row("stream_variance");
  if (std::ssize(variances) != layers_) return {};
  for (const Stack& stack : stacks_) {
    double entering = 0;
    for (int64_t i = 0; i < stack.blocks * stack.layers_per_block; ++i) {
      const int64_t layer = stack.first_layer + i;
      const double variance =
          has_overflowed && std::isnan(variances[layer]) ? HUGE_VAL : variances[layer];
      const double leaving = std::log(std::max(variance, least)) / 2;
      const double largest = std::fmax(leaving, logs[layer] - std::log(width_) / 2);
      logs[layer] = std::max(
          largest - (i < stack.layers_per_block ? std::max(entering, 0.0) : entering), 0.0);
      entering = leaving;
    }
  }
  return logs;
}

// The larger of the two finite ones, so that a smooth profile over the depth has no outlier.
double DepartureTracker::of_neighbours(std::span<const double> logs, int64_t layer, int64_t cell,
                                       int64_t per_layer) const {
  const Stack& stack = layer < stacks_.back().first_layer ? stacks_.front() : stacks_.back();
  double largest = NAN;
  for (const int64_t shift : {-stack.layers_per_block, stack.layers_per_block}) {
    const int64_t within = layer + shift - stack.first_layer;
    if (within < 0 || within >= stack.blocks * stack.layers_per_block) continue;
    const double other = logs[cell + shift * per_layer];
    if (std::isfinite(other)) largest = std::fmax(largest, other);
  }
  return largest;
}

void DepartureTracker::follow(const Cells& cells, std::span<const double> logs,
                              bool asks_neighbours) {
  const auto [signal, per_layer, courses] = cells;
  if (per_layer > 0 && std::ssize(logs) != layers_ * per_layer) return;
  for (int64_t cell = 0; cell < std::ssize(logs); ++cell) {
    const double value = logs[cell];
    if (std::isnan(value)) continue;
    const int64_t layer = per_layer > 0 ? cell / per_layer : -1;
    double usual = courses.empty() ? NAN : courses[cell];
    if (!courses.empty() && std::isfinite(value)) {
      courses[cell] = std::isnan(usual) ? value : usual + pull_ * (value - usual);
    }
    if (std::isnan(usual) && asks_neighbours) usual = of_neighbours(logs, layer, cell, per_layer);
    if (std::isnan(usual) && signal == Signal::stream && asks_neighbours) usual = 0;
    if (!(value > usual)) continue;
    const bool is_of_matrix = !is_forward(signal);
    const Departure found{signal, std::exp(value - usual), double(layer),
                          is_of_matrix ? double(per_layer > 0 ? cell % per_layer : cell) : NAN};
    if (signal != Signal::gradient) {
      offer(found);
    } else if (const double added = std::exp(2 * value) - std::exp(2 * usual);
               added > most_added_) {
      std::tie(of_gradient_, most_added_) = std::pair(found, added);
    }
  }
}

void DepartureTracker::offer(const Departure& found) {
  const double own = found.strength(), best = chosen_.strength();
  if (own >= 1 && best >= 1 ? comes_before(found, chosen_) : own > best) chosen_ = found;
}

Departure DepartureTracker::next(const RowOf& row, int64_t gap) {
  std::span<double> rest = courses_;
  const auto cells = [&](Signal signal, int64_t per_layer) {
    const size_t count = per_layer > 0 ? layers_ * per_layer : kOuterUpdates.size();
    return Cells{signal, per_layer, std::exchange(rest, rest.subspan(count)).first(count)};
  };
  const bool is_first = gap == 0;
  pull_ = 1 - std::pow(1 - kPullPerStep, double(gap));
  chosen_ = of_gradient_ = {.factor = 1};
  most_added_ = 0;
  const Cells updates = cells(Signal::update, matrices_);
  if (matrices_ > 0) {
    if (is_first) follow({Signal::weights, matrices_, {}}, logs_of(row("matrix_std"), 0), true);
    follow(updates, logs_of(row("matrix_update_ratio"), kLeastUpdateRatio), true);
  }
  follow(cells(Signal::update, 0), outer_logs(row, kOuterUpdates, kLeastUpdateRatio), false);
  follow(cells(Signal::logits, 1), logs_of(row("attention_max_logit"), kLeastLogit), is_first);
  if (is_first) {
    const std::span<double> sizes = logs_of(row("branch_variance"), 0);
    for (double& size : sizes) size /= 2;
    follow({Signal::branch, 1, {}}, sizes, true);
    follow({Signal::stream, 1, {}}, amplifications(row, kLeastFirstVariance), true);
  }
  follow(cells(Signal::stream, 1), amplifications(row, 1), false);

  double& whole = courses_.back();
  const double floor = kLeastGradientShare * std::exp(whole);
  const Cells gradients = cells(Signal::gradient, matrices_);
  if (const std::span<const double> norm = row("grad_norm");
      !norm.empty() && std::isnormal(norm.back())) {
    const double least = std::isnan(floor) ? kLeastGradientShare * norm.back() : floor;
    whole =
        std::isnan(whole) ? std::log(norm.back()) : whole + pull_ * (std::log(norm.back()) - whole);
    if (matrices_ > 0) follow(gradients, logs_of(row("matrix_grad_norm"), least), false);
    follow(cells(Signal::gradient, 0), outer_logs(row, kOuterGradients, least), false);
  }
  offer(of_gradient_);
  if (chosen_.signal == Signal::logits) chosen_.matrix = faster_of_q_and_k(chosen_.layer);
  return chosen_;
}

// The courses of the updates come first, and q and k first among their matrices.
double DepartureTracker::faster_of_q_and_k(double layer) const {
  if (!(layer >= 0) || matrices_ < 2) return NAN;
  const std::span<const double> own = std::span(courses_).subspan(size_t(layer) * matrices_);
  return own[1] > own[0] ? 1 : 0;
}

}  // namespace depthscope::stats
