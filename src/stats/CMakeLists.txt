depthscope_layer(stats depthscope_kernels)
depthscope_definitions(stats definitions)
target_link_libraries(depthscope_stats PRIVATE Eigen3::Eigen OpenMP::OpenMP_CXX)
