"""Carries studies out with the `depthscope` command."""
