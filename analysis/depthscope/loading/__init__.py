"""Loads the tables of `depthscope compare`, and the run files behind them."""
