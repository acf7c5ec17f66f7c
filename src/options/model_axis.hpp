// --config and --pretrained are together one axis of a study: each run has at most one model.
#pragma once

#include "options/inputs.hpp"
#include "options/study.hpp"

namespace depthscope::options {

// Takes the study's model out of `axes` if `replacing` names one of its own.
void make_way_for_model(Axes& axes, const Axes& replacing);

// A set of axes for each model that `axes` names, or else just those. The model's scheme, depth and
// tokenizer fill in for those that are not given.
std::vector<Axes> split_by_model(Axes axes, Inputs& inputs);

}  // namespace depthscope::options
