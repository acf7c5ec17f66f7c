// How a watched PyTorch run differs from our own. It is judged while it runs, may begin at any
// step, may lack steps, and has a held-out loss only if its loop logs one.
#pragma once

#include <span>
#include <vector>

#include "runs/header.hpp"

namespace depthscope::runs {

// The step at which the recording begins, within a series of that many steps.
int64_t first_step(const Header& header, size_t steps);

// From the first step on. A loss that is missing, or was not finite for a while, repeats the one
// before.
std::vector<double> known_losses(const Header& header, std::vector<double> loss);

// The mean of the last `count` losses. A run under way may just have left a spike behind, so there
// the last 5 count instead if they are lower by more than noise.
double latest_level(std::span<const double> loss, size_t count, bool is_under_way);

// What stands for the held-out loss after the last step. One that is older than that step cannot
// vouch for the run, so the latest training losses count if they are higher.
double latest_loss(const Header& header, const std::vector<double>& loss);

}  // namespace depthscope::runs
