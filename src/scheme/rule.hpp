// Runs `update` or `final` against a model.
#pragma once

#include <span>

#include "scheme/context.hpp"
#include "scheme/program.hpp"

namespace depthscope::scheme {

// Fills `outputs` from `inputs`, which may be the same span. With a network to be `checked`, throws
// InputError at a coefficient that its precision cannot hold; otherwise passes that on.
void run_rule(const Program& program, const Checked& rule, const Place& place,
              std::span<const Stream> inputs, std::span<Stream> outputs, StreamOps& ops,
              const Context* checked = nullptr);

}  // namespace depthscope::scheme
