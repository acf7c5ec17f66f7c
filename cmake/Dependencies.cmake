# The compiler and libraries, each with the oldest version that works. The scripts include this
# file by itself, to learn whether a system's packages will do.

function(depthscope_refuse problem)
  message(FATAL_ERROR "${problem}. environment.yml provides all that depthscope needs, on any "
                      "Linux and without root: see docs/installing.md.")
endfunction()

# find_package(NAME VERSION) is no use here: most packages take it to exclude later major versions.
function(depthscope_require name found oldest)
  if(found STREQUAL "")
    depthscope_refuse("${name} ${oldest} or later was not found")
  elseif(found VERSION_LESS oldest)
    depthscope_refuse("${name} is version ${found}, but must be ${oldest} or later")
  endif()
endfunction()

if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  depthscope_require(GCC "${CMAKE_CXX_COMPILER_VERSION}" 11)
endif()

find_package(OpenMP REQUIRED COMPONENTS CXX)

find_package(Boost CONFIG QUIET COMPONENTS program_options)
if(NOT TARGET Boost::program_options)
  set(Boost_VERSION "")
endif()
depthscope_require(Boost.Program_options "${Boost_VERSION}" 1.74)

find_package(Eigen3 CONFIG QUIET)
depthscope_require(Eigen "${Eigen3_VERSION}" 3.4)

find_package(fmt CONFIG QUIET)
depthscope_require(fmt "${fmt_VERSION}" 9)

# Highway itself installs a CMake package from 1.0.4 on. Debian 12 adds one to its 1.0.3.
find_package(hwy CONFIG QUIET)
depthscope_require(Highway "${hwy_VERSION}" 1.0.3)

find_package(nlohmann_json CONFIG QUIET)
depthscope_require(nlohmann/json "${nlohmann_json_VERSION}" 3.10)

find_package(tomlplusplus CONFIG QUIET)
depthscope_require(toml++ "${tomlplusplus_VERSION}" 3.3)

# H5Pset_file_locking came with 1.10.7 and with 1.12.1.
find_package(HDF5 QUIET COMPONENTS C HL)
if(NOT HDF5_FOUND)
  set(HDF5_VERSION "")
endif()
if(HDF5_VERSION VERSION_LESS 1.11)
  depthscope_require(HDF5 "${HDF5_VERSION}" 1.10.7)
else()
  depthscope_require(HDF5 "${HDF5_VERSION}" 1.12.1)
endif()
