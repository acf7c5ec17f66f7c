# The builds of `scripts/test --sanitize`.
if(DEPTHSCOPE_SANITIZE STREQUAL "thread")
  set(sanitizers -fsanitize=thread)
else()
  # The checks on every pointer take a third of the build, and AddressSanitizer sees a bad access.
  set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all
                 -fno-sanitize=null,alignment,vptr,pointer-overflow,object-size)
endif()
# Warnings are left to the plain build.
add_compile_options(-O1 -g1 -w ${sanitizers})
add_link_options(${sanitizers})

# Instrumented code is slow to optimise, so only the layers that do arithmetic are optimised.
function(depthscope_lighten_sanitizers)
  foreach(layer base scheme options store study report cli)
    target_compile_options(depthscope_${layer} PRIVATE -O0)
  endforeach()
  # Either -O1 or the check of scopes would keep every vector out of its register.
  target_compile_options(depthscope_kernels PRIVATE -O2 -fno-sanitize-address-use-after-scope)
endfunction()
cmake_language(DEFER CALL depthscope_lighten_sanitizers)

if(DEPTHSCOPE_SANITIZE STREQUAL "thread")
  add_library(openmp_for_tsan STATIC ${PROJECT_SOURCE_DIR}/tests/support/openmp_for_tsan.cpp)
  target_link_libraries(openmp_for_tsan PUBLIC gomp)
  target_link_options(openmp_for_tsan INTERFACE LINKER:--undefined=__wrap_GOMP_parallel
                      LINKER:--wrap=GOMP_parallel,--wrap=GOMP_critical_start,--wrap=GOMP_critical_end)
  link_libraries($<BUILD_INTERFACE:openmp_for_tsan>)
endif()
