// GCC's OpenMP library is not built for ThreadSanitizer, which therefore cannot see that a parallel
// region begins after its caller's writes and ends before its caller goes on. The linker sends the
// library's calls through these wrappers, which show it that. Within a region they add no order.

extern "C" {
void __real_GOMP_parallel(void (*body)(void*), void* data, unsigned threads, unsigned flags);
void __real_GOMP_critical_start();
void __real_GOMP_critical_end();
void __tsan_acquire(void* address);
void __tsan_release(void* address);
}

namespace {

struct Region {
  void (*body)(void*);
  void* data;
  char begun = 0, ended = 0;  // only their addresses matter
};

char critical_section = 0;

void run_member(void* erased) {
  auto* const region = static_cast<Region*>(erased);
  __tsan_acquire(&region->begun);
  region->body(region->data);
  __tsan_release(&region->ended);
}

}  // namespace

extern "C" void __wrap_GOMP_parallel(void (*body)(void*), void* data, unsigned threads,
                                     unsigned flags) {
  Region region{body, data};
  __tsan_release(&region.begun);
  __real_GOMP_parallel(run_member, &region, threads, flags);
  __tsan_acquire(&region.ended);
}

extern "C" void __wrap_GOMP_critical_start() {
  __real_GOMP_critical_start();
  __tsan_acquire(&critical_section);
}

extern "C" void __wrap_GOMP_critical_end() {
  __tsan_release(&critical_section);
  __real_GOMP_critical_end();
}
