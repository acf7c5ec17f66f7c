# Everything that depthscope needs, for any Linux and without root. The scripts make and use this
# environment by themselves (docs/installing.md). By hand:
#
#   conda env create --file environment.yml && conda activate depthscope
#
# The versions are the oldest that work, so the newest of each is installed.
name: depthscope
channels:
  - conda-forge
dependencies:
  - gcc >=11
  - gxx >=11
  - binutils
  - cmake >=3.22
  - ninja
  - ccache
  - catch2
  - eigen >=3.4
  - fmt >=9
  - hdf5 >=1.12.1
  - libboost-devel >=1.74
  - libhwy >=1.0.4
  - nlohmann_json >=3.10
  - tomlplusplus >=3.3
  - python >=3.10
  - pip
  - h5netcdf
  - h5py >=3.5
  - huggingface_hub >=0.30
  - ipykernel
  - matplotlib-base >=3.9
  - nbclient
  - numpy >=1.24
  - pandas
  - pillow
  - pyarrow >=12
  - pytest
  - scikit-build-core >=0.10
  - scikit-learn
  - tokenizers >=0.20
  - tomli
  - tqdm
  - xarray >=2024.1
