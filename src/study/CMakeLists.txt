depthscope_layer(study depthscope_train depthscope_runs OpenMP::OpenMP_CXX)
