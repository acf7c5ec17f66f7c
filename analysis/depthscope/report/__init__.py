"""Makes a page of what `depthscope compare` concludes, with figures. It judges nothing itself."""
