// All that readers need to know of earlier versions' files. The rest of the code sees today's form.
#pragma once

#include "runs/header.hpp"
#include "runs/recording.hpp"
#include "stats/vitals.hpp"

namespace depthscope::runs {

// Completes the attributes and the corrections. If a built-in scheme has been corrected since, it
// sets `outdated`, and `definition_hash` tells the definitions apart.
void upgrade(const store::Reader& file, Header& header);

// Takes the vitals that are missing from the statistics of the recorded steps.
void complete_vitals(const Recording& recording, std::vector<stats::Vitals>& vitals);

// Likewise for the departures, which a watched run also lacks.
void track_departures(const Recording& recording, std::vector<stats::Vitals>& vitals);

}  // namespace depthscope::runs
