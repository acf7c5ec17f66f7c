# depthscope_layer(NAME DEPENDENCY...): the sources of this folder as the library depthscope_NAME.
function(depthscope_layer name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp *.hpp)
  list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")
  add_library(depthscope_${name} STATIC ${sources})
  set_target_properties(depthscope_${name} PROPERTIES LINKER_LANGUAGE CXX)
  target_include_directories(depthscope_${name} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/src>)
  target_compile_features(depthscope_${name} PUBLIC cxx_std_20)
  target_link_libraries(depthscope_${name} PUBLIC ${ARGN})
endfunction()

# depthscope_definitions(NAME FOLDER): each file X.cpp of the folder defines a function X(). This
# lists them for the layer NAME as DEPTHSCOPE_DEFINITION(X) in NAME/FOLDER.inc, in alphabetical order.
function(depthscope_definitions name folder)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  list(TRANSFORM sources REPLACE ".*/(.*)\\.cpp" "DEPTHSCOPE_DEFINITION(\\1)\n")
  string(JOIN "" lines ${sources})
  cmake_path(GET folder FILENAME list_name)
  file(CONFIGURE OUTPUT ${name}/${list_name}.inc CONTENT "@lines@" @ONLY)
  target_include_directories(depthscope_${name} PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
endfunction()

# depthscope_optimise(LEVEL LAYER...): compiles these layers at another level, such as -O1.
function(depthscope_optimise level)
  foreach(layer IN LISTS ARGN)
    target_compile_options(depthscope_${layer} PRIVATE ${level})
  endforeach()
endfunction()
