#include "stats/vitals.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace depthscope::stats {
namespace {

constexpr double kUnknown = Vitals::kUnknown;
constexpr double kCollapsedSimilarity = 0.99;

// These leave NaN out. This one gives the value and its index.
std::pair<double, double> largest_in(std::span<const double> values) {
  std::pair<double, double> largest{kUnknown, kUnknown};
  for (size_t i = 0; i < values.size(); ++i) {
    if (!std::isnan(values[i]) && !(values[i] <= largest.first)) largest = {values[i], double(i)};
  }
  return largest;
}

std::vector<double>& known_in(std::span<const double> values, std::vector<double>& known) {
  known.clear();
  std::ranges::copy_if(values, std::back_inserter(known), [](double x) { return !std::isnan(x); });
  return known;
}

double middle_of(std::vector<double>& values) {
  if (values.empty()) return kUnknown;
  const auto middle = values.begin() + std::ssize(values) / 2;
  std::ranges::nth_element(values, middle);
  return *middle;
}

double mean_of(const std::vector<double>& values) {
  return values.empty()
             ? kUnknown
             : std::accumulate(values.begin(), values.end(), 0.0) / double(values.size());
}

double only_value(std::span<const double> row) { return row.empty() ? kUnknown : row.back(); }

// The parameters' gradients show what arrives through every stream. A block whose gradient is
// exactly 0 has been switched off by its scheme, and is passed over. Each stack is measured by
// itself: a small cross-attention scales the whole encoder's gradient down, and Adam undoes that.
double gradient_reach(std::span<const Stack> stacks, std::span<const double> norms) {
  if (norms.empty()) return kUnknown;
  double reach = kUnknown;
  for (const Stack& stack : stacks) {
    double first = kUnknown, last = kUnknown;
    for (int64_t block = stack.blocks - 1; block >= 0; --block) {
      const int64_t size = stack.layers_per_block;
      const double norm = largest_in(stack.part_of(norms).subspan(block * size, size)).first;
      if (!(norm > 0)) continue;
      first = norm;
      if (std::isnan(last)) last = norm;
    }
    reach = std::fmin(reach, first / last);
  }
  return reach;
}

double collapse_layer(const Stack& stack, std::span<const double> similarities) {
  if (similarities.empty()) return kUnknown;
  const std::span<const double> own = stack.part_of(similarities);
  const auto distinct = std::find_if_not(own.rbegin(), own.rend(),
                                         [](double value) { return value > kCollapsedSimilarity; });
  return distinct == own.rbegin() ? kUnknown : double(stack.first_layer + (own.rend() - distinct));
}

}  // namespace

Departure Vitals::departure() const {
  if (!(departure_signal >= 0 && departure_signal < double(kClearDeparture.size()))) return {};
  return {Signal(int(departure_signal)), departure_factor, departure_layer, departure_matrix};
}

void Vitals::track(DepartureTracker& tracker, const RowOf& row, int64_t gap) {
  const Departure found = tracker.next(row, gap);
  departure_factor = found.factor;
  departure_signal = double(found.signal);
  departure_layer = found.layer;
  departure_matrix = found.matrix;
  attention_matrix = tracker.faster_of_q_and_k(attention_layer);
}

Vitals vitals_of(std::span<const Stack> stacks, const RowOf& row, bool is_milestone,
                 std::vector<double>& scratch) {
  Vitals vitals;
  std::tie(vitals.attention_logit, vitals.attention_layer) = largest_in(row("attention_max_logit"));
  std::tie(vitals.stream_variance, vitals.variance_layer) = largest_in(row("stream_variance"));
  std::tie(vitals.router_collapse, vitals.router_layer) = largest_in(row("router_collapse"));
  std::tie(vitals.dead_experts, vitals.dead_experts_layer) = largest_in(row("expert_dead_share"));
  vitals.gradient_reach = gradient_reach(stacks, row("param_grad_norm"));
  vitals.update_ratio = middle_of(known_in(row("update_ratio"), scratch));
  vitals.weights_unchanged = mean_of(known_in(row("weights_unchanged"), scratch));
  if (!is_milestone) return vitals;
  vitals.held_out_loss = only_value(row("probe_loss"));
  vitals.token_spread = std::abs(1 - only_value(row("head_token_similarity")));
  vitals.collapse_layer = collapse_layer(stacks.back(), row("token_similarity"));
  return vitals;
}

}  // namespace depthscope::stats
