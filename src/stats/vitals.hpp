// The few numbers of a step that the diagnosis reads. The trainer keeps them whatever --stats and
// --record-every say, so those cannot change a conclusion.
#pragma once

#include <array>
#include <limits>
#include <string_view>
#include <vector>

#include "stats/departure.hpp"

namespace depthscope::stats {

// Each is NaN where it was not measured. docs/run-file.md defines them.
struct Vitals {
  static constexpr double kUnknown = std::numeric_limits<double>::quiet_NaN();

  double attention_logit = kUnknown, attention_layer = kUnknown, attention_matrix = kUnknown;
  double stream_variance = kUnknown, variance_layer = kUnknown;
  double gradient_reach = kUnknown;
  double update_ratio = kUnknown;
  double weights_unchanged = kUnknown;
  double router_collapse = kUnknown, router_layer = kUnknown;
  double dead_experts = kUnknown, dead_experts_layer = kUnknown;
  double departure_factor = kUnknown, departure_signal = kUnknown, departure_layer = kUnknown,
         departure_matrix = kUnknown;
  // These take more work, and are kept at the milestones only.
  double held_out_loss = kUnknown;
  double token_spread = kUnknown, collapse_layer = kUnknown;

  Departure departure() const;
  // Follows the step with the tracker, and notes what that finds.
  void track(DepartureTracker& tracker, const RowOf& row, int64_t gap);
};

struct Vital {
  const char* path;  // in a run file or a checkpoint
  double Vitals::*field;
};
inline constexpr std::array<Vital, 19> kVitals{
    {{"vitals/attention_logit", &Vitals::attention_logit},
     {"vitals/attention_layer", &Vitals::attention_layer},
     {"vitals/stream_variance", &Vitals::stream_variance},
     {"vitals/variance_layer", &Vitals::variance_layer},
     {"vitals/gradient_reach", &Vitals::gradient_reach},
     {"vitals/update_ratio", &Vitals::update_ratio},
     {"vitals/weights_unchanged", &Vitals::weights_unchanged},
     {"vitals/held_out_loss", &Vitals::held_out_loss},
     {"vitals/token_spread", &Vitals::token_spread},
     {"vitals/collapse_layer", &Vitals::collapse_layer},
     {"vitals/attention_matrix", &Vitals::attention_matrix},
     {"vitals/departure_factor", &Vitals::departure_factor},
     {"vitals/departure_signal", &Vitals::departure_signal},
     {"vitals/departure_layer", &Vitals::departure_layer},
     {"vitals/departure_matrix", &Vitals::departure_matrix},
     {"vitals/router_collapse", &Vitals::router_collapse},
     {"vitals/router_layer", &Vitals::router_layer},
     {"vitals/dead_experts", &Vitals::dead_experts},
     {"vitals/dead_experts_layer", &Vitals::dead_experts_layer}}};

// The statistics beyond `basic` from which they come, and which every run therefore has.
inline constexpr std::array kSourcesOfVitals{
    "attention_max_logit", "head_token_similarity", "probe_loss",       "token_similarity",
    "update_ratio",        "router_collapse",       "expert_dead_share"};
// A run that trains also has these, for its departures.
inline constexpr std::array kSourcesInTraining{"matrix_update_ratio", "embedding_update_ratio",
                                               "final_norm_update_ratio", "head_update_ratio"};

// The stack under the head comes last. It allocates nothing if `scratch` has room for a row.
Vitals vitals_of(std::span<const Stack> stacks, const RowOf& row, bool is_milestone,
                 std::vector<double>& scratch);

}  // namespace depthscope::stats
