# The builds of `scripts/test --sanitize`.
if(DEPTHSCOPE_SANITIZE STREQUAL "thread")
  set(sanitizers -fsanitize=thread)
else()
  set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all)
endif()
add_compile_options(-O1 -g1 ${sanitizers})
add_link_options(${sanitizers})

if(DEPTHSCOPE_SANITIZE STREQUAL "thread")
  add_library(openmp_for_tsan STATIC ${PROJECT_SOURCE_DIR}/tests/support/openmp_for_tsan.cpp)
  target_link_libraries(openmp_for_tsan PUBLIC gomp)
  target_link_options(openmp_for_tsan INTERFACE LINKER:--undefined=__wrap_GOMP_parallel
                      LINKER:--wrap=GOMP_parallel,--wrap=GOMP_critical_start,--wrap=GOMP_critical_end)
  link_libraries($<BUILD_INTERFACE:openmp_for_tsan>)
endif()
