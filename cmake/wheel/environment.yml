# What scripts/wheel builds with. The two old versions keep the wheel within manylinux_2_28: later
# builds of Boost need a newer C++ library than such systems have.
channels:
  - conda-forge
dependencies:
  - sysroot_linux-64 =2.28
  - boost-cpp =1.78
  - gcc
  - gxx
  - binutils
  - cmake
  - ninja
  - ccache
  - eigen
  - fmt
  - hdf5
  - libhwy
  - nlohmann_json >=3.10
  - tomlplusplus
  - python
  - pip
  - scikit-build-core
  - auditwheel
  - patchelf
