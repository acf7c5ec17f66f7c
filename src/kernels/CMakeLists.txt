depthscope_layer(kernels)
target_link_libraries(depthscope_kernels PRIVATE hwy::hwy)
# Highway includes this file again for each instruction set.
set_source_files_properties(dispatch.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
