#pragma once

namespace depthscope::autodiff {

// Lets the calling thread run on any of OpenMP's places, if OMP_PROC_BIND has bound it to one.
void unbind_from_place();

}  // namespace depthscope::autodiff
