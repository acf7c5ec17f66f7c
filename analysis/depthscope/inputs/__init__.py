"""Downloads and tokenises for the `depthscope` command, which calls `helper`."""
