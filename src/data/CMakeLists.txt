depthscope_layer(data depthscope_options)
target_link_libraries(depthscope_data PRIVATE OpenMP::OpenMP_CXX)
