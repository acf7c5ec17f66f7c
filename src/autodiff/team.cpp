#include "autodiff/team.hpp"

#include <omp.h>

#include <exception>

#include "autodiff/affinity.hpp"
#include "kernels/cpu.hpp"

namespace depthscope::autodiff {

template <class T>
Team<T>::Team(Rows shape, const std::string& isa, int max_threads)
    : shape_(shape),
      max_threads_(std::max(max_threads, 1)),
      kernels_(kernels::kernels_for<T>(isa)),
      workspaces_(bytes(max_threads_)) {}

template <class T>
void Team<T>::launch(int threads, const std::atomic<bool>* stop, const void* job,
                     void (*call)(const void*, const Worker<T>&)) {
  static const int cores = omp_get_num_procs();
  threads = std::clamp(threads, 1, max_threads_);
  Barrier barrier(stop, threads <= cores);
  std::exception_ptr failure;
#pragma omp parallel num_threads(threads)
  {
    if (unbind_when_nested_ && omp_get_level() > 1) unbind_from_place();
    const kernels::FlushDenormals flush;
    const int index = omp_get_thread_num(), count = omp_get_num_threads();
    // Whole groups spare barriers, and are worth a longest share up to an eighth longer.
    const int64_t per_group = shape_.chunks_per_group();
    const int64_t by_group = (shape_.groups + count - 1) / count * per_group;
    const bool whole = 8 * by_group <= 9 * ((shape_.chunks() + count - 1) / count);
    const Range groups = part_of(shape_.groups, index, count);
    const Range chunks = whole ? Range{groups.begin * per_group, groups.end * per_group}
                               : part_of(shape_.chunks(), index, count);
    const Range rows{shape_.first_row(chunks.begin), shape_.first_row(chunks.end)};
    kernels::Lookahead lookahead, next_ops(&lookahead);
    try {
      call(job,
           {index, count, shape_, chunks, rows, whole, kernels_,
            workspaces_.data<T>() + index * kernels::kWorkspace, lookahead, next_ops, barrier});
    } catch (const Barrier::Abandoned&) {  // NOLINT(bugprone-empty-catch)
      // The thread that gave up has the cause.
    } catch (...) {
#pragma omp critical
      failure = std::current_exception();
      barrier.abandon();
    }
  }
  if (failure) std::rethrow_exception(failure);
}

template class Team<float>;
template class Team<double>;

}  // namespace depthscope::autodiff
