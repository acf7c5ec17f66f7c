# The builds of `scripts/test --sanitize`.
if(DEPTHSCOPE_SANITIZE STREQUAL "thread")
  set(sanitizers -fsanitize=thread)
else()
  # The checks on every pointer take a third of the build, and AddressSanitizer sees a bad access.
  set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all
                 -fno-sanitize=null,alignment,vptr,pointer-overflow,object-size)
endif()
add_link_options(${sanitizers})

function(depthscope_instrument)
  foreach(layer IN LISTS DEPTHSCOPE_LAYERS)
    # Warnings are left to the plain build.
    target_compile_options(depthscope_${layer} PRIVATE -O1 -g1 -w ${sanitizers})
    # The other tests only call their layer. Left as they are, ccache has them from the plain build.
    if(TARGET test_${layer} AND (DEPTHSCOPE_SANITIZE STREQUAL "thread" OR
                                 layer MATCHES "^(kernels|autodiff|stats|model|train|cli)$"))
      target_compile_options(test_${layer} PRIVATE -g1 -w ${sanitizers})
    endif()
  endforeach()
  foreach(target depthscope residual_mlp openmp_for_tsan)
    if(TARGET ${target})
      target_compile_options(${target} PRIVATE -O1 -g1 -w ${sanitizers})
    endif()
  endforeach()
  # Instrumented code is slow to optimise.
  depthscope_optimise(-O0 ${DEPTHSCOPE_LAYERS_WITHOUT_ARITHMETIC})
  # Either -O1 or the check of scopes would keep every vector out of its register.
  target_compile_options(depthscope_kernels PRIVATE -O2 -fno-sanitize-address-use-after-scope)
endfunction()
cmake_language(DEFER CALL depthscope_instrument)

if(DEPTHSCOPE_SANITIZE STREQUAL "thread")
  add_library(openmp_for_tsan STATIC ${PROJECT_SOURCE_DIR}/tests/support/openmp_for_tsan.cpp)
  target_link_libraries(openmp_for_tsan PUBLIC gomp)
  target_link_options(openmp_for_tsan INTERFACE LINKER:--undefined=__wrap_GOMP_parallel
                      LINKER:--wrap=GOMP_parallel,--wrap=GOMP_critical_start,--wrap=GOMP_critical_end)
  link_libraries($<BUILD_INTERFACE:openmp_for_tsan>)
endif()
