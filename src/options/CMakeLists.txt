depthscope_layer(options depthscope_scheme depthscope_stats depthscope_optim depthscope_hub)
# Only their names are read here, as the values of --mixer.
depthscope_definitions(options ../model/branches)
