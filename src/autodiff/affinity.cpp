#include "autodiff/affinity.hpp"

#include <omp.h>
#include <sched.h>

#include <vector>

namespace depthscope::autodiff {
namespace {

cpu_set_t all_places() {
  cpu_set_t all{};
  for (int place = 0; place < omp_get_num_places(); ++place) {
    std::vector<int> processors(omp_get_place_num_procs(place));
    omp_get_place_proc_ids(place, processors.data());
    for (const int processor : processors) CPU_SET(processor, &all);
  }
  return all;
}

}  // namespace

void unbind_from_place() {
  if (omp_get_proc_bind() == omp_proc_bind_false) return;
  static const cpu_set_t all = all_places();
  sched_setaffinity(0, sizeof(all), &all);
}

}  // namespace depthscope::autodiff
