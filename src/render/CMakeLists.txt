depthscope_layer(render depthscope_base)
target_link_libraries(depthscope_render PRIVATE Boost::headers nlohmann_json::nlohmann_json)
