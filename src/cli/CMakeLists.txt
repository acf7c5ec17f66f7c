depthscope_layer(cli depthscope_search depthscope_export Boost::program_options)

add_executable(depthscope main.cpp)
target_link_libraries(depthscope PRIVATE depthscope_cli)
set_target_properties(depthscope PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
