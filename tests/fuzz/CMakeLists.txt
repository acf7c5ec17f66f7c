# A project of its own, for scripts/fuzz: only the layers that read input, built with clang.
cmake_minimum_required(VERSION 3.22)
project(depthscope_fuzz VERSION 0 LANGUAGES C CXX)
cmake_path(SET PROJECT_SOURCE_DIR NORMALIZE ${CMAKE_CURRENT_SOURCE_DIR}/../..)

add_compile_options(-O1 -g1 -DNDEBUG -fsanitize=address,undefined,fuzzer-no-link
                    -fno-sanitize-recover=all)
add_compile_definitions(HWY_COMPILE_ONLY_STATIC)  # no kernel is run here
add_link_options(-fsanitize=address,undefined,fuzzer)

include(${PROJECT_SOURCE_DIR}/cmake/Dependencies.cmake)
include(${PROJECT_SOURCE_DIR}/cmake/Layers.cmake)
foreach(layer base kernels scheme stats optim hub options store)
  add_subdirectory(${PROJECT_SOURCE_DIR}/src/${layer} ${layer})
endforeach()
# Instrumenting the kernels would take longer than all the rest.
set_target_properties(depthscope_kernels PROPERTIES COMPILE_OPTIONS -O0)

# A target links the layers whose headers it includes.
file(GLOB sources CONFIGURE_DEPENDS *_fuzz.cpp)
foreach(source IN LISTS sources)
  cmake_path(GET source STEM name)
  file(STRINGS ${source} layers REGEX "^#include \"(base|scheme|hub|options|store)/")
  list(TRANSFORM layers REPLACE "^#include \"([a-z]+)/.*" "depthscope_\\1")
  add_executable(${name} ${source})
  target_include_directories(${name} PRIVATE ..)
  target_link_libraries(${name} PRIVATE ${layers})
endforeach()
