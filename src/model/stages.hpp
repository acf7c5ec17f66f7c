#pragma once

#include "model/layers.hpp"

namespace depthscope::model {

// Puts the ops of the stage that taps.info describes on its tape. Its parameters are on the tape
// already.
template <class T>
void build_stage(StageBuilder<T>& builder);

}  // namespace depthscope::model
