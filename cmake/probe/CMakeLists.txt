# Configures only if this system has what depthscope needs, and the CMake packages listed in ALSO.
cmake_minimum_required(VERSION 3.22)
project(depthscope_probe LANGUAGES C CXX)

include(../Dependencies.cmake)
foreach(package IN LISTS ALSO)
  find_package(${package} CONFIG REQUIRED)
endforeach()
