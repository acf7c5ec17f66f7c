find_package(Catch2 CONFIG REQUIRED)
if(Catch2_VERSION VERSION_LESS 3)
  add_library(catch_main STATIC support/catch_main.cpp)
  target_link_libraries(catch_main PUBLIC Catch2::Catch2)
  # Optimising or instrumenting Catch2 itself would only slow the build.
  set_target_properties(catch_main PROPERTIES COMPILE_OPTIONS -O0 UNITY_BUILD OFF)
else()
  add_library(catch_main INTERFACE)
  target_link_libraries(catch_main INTERFACE Catch2::Catch2WithMain)
endif()

if(DEPTHSCOPE_SANITIZE STREQUAL "thread")
  # ThreadSanitizer is slow, and can find nothing in a test that has one thread.
  set(tag "[threads]")
elseif(DEPTHSCOPE_SANITIZE)
  # The papers' claims take long runs, through code that the other tests reach in short ones.
  set(tag "~[claims]")
endif()

# One program a layer, from the folder of its name.
foreach(layer IN LISTS DEPTHSCOPE_LAYERS)
  file(GLOB sources CONFIGURE_DEPENDS ${layer}/*.cpp)
  foreach(source IN LISTS sources)
    file(STRINGS ${source} threaded REGEX "\"\\[threads\\]\"")
    if(tag STREQUAL "[threads]" AND NOT threaded)
      list(REMOVE_ITEM sources ${source})
    endif()
  endforeach()
  if(sources)
    add_executable(test_${layer} ${sources})
    set_target_properties(test_${layer} PROPERTIES UNITY_BUILD ON)
    target_include_directories(test_${layer} PRIVATE .)
    target_link_libraries(test_${layer} PRIVATE depthscope_${layer} catch_main Eigen3::Eigen)
    target_compile_definitions(test_${layer} PRIVATE DEPTHSCOPE_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
    # The library under test is optimised; optimising the assertions only slows the build.
    target_compile_options(test_${layer} PRIVATE -O0)
    add_test(NAME ${layer} COMMAND test_${layer} ${tag})
    set_tests_properties(${layer} PROPERTIES ENVIRONMENT
                         LSAN_OPTIONS=suppressions=${CMAKE_CURRENT_SOURCE_DIR}/support/leaks.txt)
  endif()
endforeach()

# The longest start first.
set_tests_properties(cli train PROPERTIES COST 100)

target_link_libraries(test_store PRIVATE hdf5::hdf5)
add_dependencies(test_cli depthscope)
target_compile_definitions(test_cli PRIVATE DEPTHSCOPE_BINARY="$<TARGET_FILE:depthscope>")

add_subdirectory(${PROJECT_SOURCE_DIR}/examples/residual_mlp example)
add_test(NAME example COMMAND residual_mlp)
