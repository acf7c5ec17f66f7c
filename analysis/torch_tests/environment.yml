# PyTorch for the CPU, and the libraries whose models and trainers are watched in the tests.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - pytorch-cpu>=2.10
  - torchvision=*=cpu*
  - transformers>=5
  - accelerate
  - timm
  - lightning
  - pytest
  - h5py
  - h5netcdf
  - xarray
  - pandas
  - matplotlib-base
  - pillow
  - tomli
  - tqdm
