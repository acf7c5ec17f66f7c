depthscope_layer(base fmt::fmt)
set_source_files_properties(version.cpp PROPERTIES
                            COMPILE_DEFINITIONS DEPTHSCOPE_VERSION="${PROJECT_VERSION}")
target_link_libraries(depthscope_base PRIVATE Boost::headers nlohmann_json::nlohmann_json)
