// Where a failed run first left its own healthy course. results/onset has the test.
#pragma once

#include <optional>

#include "diagnosis/symptoms.hpp"

namespace depthscope::diagnosis {

struct Diagnosis;

struct Onset {
  int64_t step;                // of the run, and not of its recording
  stats::Departure departure;  // its layer is none if nothing stands out
  bool is_sudden;              // else no single step was far from those before it
  // These are empty or none where they are not known. Outside the blocks, `matrix` is the part.
  double block = kNone;
  std::string block_name = {}, sublayer = {}, matrix = {};
};

// There is none unless the run is unstable, or has died in training.
std::optional<Onset> find_onset(const Symptoms& run, const Diagnosis& diagnosis);

// A sentence.
std::string onset_text(const Onset& onset);

}  // namespace depthscope::diagnosis
