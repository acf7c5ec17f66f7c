// The public face of the autodiff engine. Start with Objective; docs/architecture.md has the model.
#pragma once

#include "autodiff/experts.hpp"
#include "autodiff/objective.hpp"
#include "autodiff/ops.hpp"
#include "kernels/isa.hpp"
