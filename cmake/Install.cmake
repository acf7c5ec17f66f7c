# What `pip install`, `cmake --install` and CPack deliver.
if(DEPTHSCOPE_MANYLINUX)  # set by scripts/wheel
  # The systems that the wheel is for have an older C++ library than the compiler's.
  target_link_options(depthscope PRIVATE -static-libstdc++ -static-libgcc LINKER:--as-needed)
  target_sources(depthscope PRIVATE cmake/wheel/highway_targets.cpp)
  target_link_libraries(depthscope PRIVATE hwy::hwy)
endif()
if(SKBUILD)
  install(TARGETS depthscope DESTINATION ${SKBUILD_SCRIPTS_DIR} COMPONENT command)
  return()
endif()

include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

install(TARGETS depthscope COMPONENT command)
install(DIRECTORY docs/ TYPE DOC COMPONENT command)

# The engine: the kernels and autodiff layers as one library.
add_library(depthscope_engine STATIC
            $<TARGET_OBJECTS:depthscope_kernels> $<TARGET_OBJECTS:depthscope_autodiff>)
add_library(depthscope::engine ALIAS depthscope_engine)
set_target_properties(depthscope_engine PROPERTIES EXPORT_NAME engine LINKER_LANGUAGE CXX)
target_compile_features(depthscope_engine PUBLIC cxx_std_20)
target_link_libraries(depthscope_engine PRIVATE hwy::hwy OpenMP::OpenMP_CXX)
file(CONFIGURE OUTPUT include/depthscope/engine.hpp CONTENT "#include \"autodiff/engine.hpp\"\n")
target_include_directories(depthscope_engine INTERFACE
                           $<BUILD_INTERFACE:${PROJECT_BINARY_DIR}/include>
                           $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/src>
                           $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
install(TARGETS depthscope_engine EXPORT depthscope-targets COMPONENT engine)

set(headers ${PROJECT_BINARY_DIR}/public/depthscope)
add_custom_target(public_headers ALL VERBATIM
                  COMMAND ${CMAKE_COMMAND} -DFROM=${PROJECT_SOURCE_DIR}/src -DTO=${headers}
                          -P ${CMAKE_CURRENT_LIST_DIR}/PublicHeaders.cmake)
install(DIRECTORY ${headers} TYPE INCLUDE COMPONENT engine)
add_dependencies(depthscope depthscope_engine public_headers)  # so that any build can be installed

set(package ${CMAKE_INSTALL_LIBDIR}/cmake/depthscope)
install(EXPORT depthscope-targets NAMESPACE depthscope:: DESTINATION ${package} COMPONENT engine)
write_basic_package_version_file(depthscope-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES cmake/depthscope-config.cmake ${PROJECT_BINARY_DIR}/depthscope-config-version.cmake
        DESTINATION ${package} COMPONENT engine)

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The depthscope project" CACHE STRING "The .deb's maintainer")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS libhwy-dev)  # find_package(depthscope) looks for it
include(CPack)
