// How a parameter differs between two widths under the maximal update parametrisation (μP), in the
// spectral form of Yang, Simon and Bernstein 2023. A proxy is μP with the real model as its base.
#pragma once

#include "model/parameter_list.hpp"
#include "optim/optimizer.hpp"

namespace depthscope::model {

// A weight sums over `in` values for each of its `out` results. Any other parameter has `in` = 1.
struct Fans {
  double in, out;
};

// Those that the parameter has, or would have, in a model of these widths.
Fans fans_at(const Widths& widths, const StageMap& stages, const scheme::Place& place,
             const ParameterKey& key);

// The factor on the initial weights of a proxy's own head. Under μP alone its random logits would
// start too large, and unlearning them would favour high learning rates.
double head_gain(const Architecture& model);

// The trained parameter over the one in a model of these widths.
optim::WidthRatios ratios_to(const Widths& widths, const StageMap& stages, int64_t stage,
                             const ParameterKey& key);

}  // namespace depthscope::model
