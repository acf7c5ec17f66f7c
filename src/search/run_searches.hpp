// Carries out searches as one study, to which each adds runs as soon as its earlier ones have
// ended.
#pragma once

#include "search/searches.hpp"

namespace depthscope::search {

struct Effort {
  size_t runs = 0;  // that are done
  bool saved_work = false;
};

// A run is given up once its failure is certain. Returns early on a signal.
Effort run_searches(std::vector<Search>& searches, study::Settings settings,
                    const study::MemoryLimit& memory);

}  // namespace depthscope::search
