"""Records a PyTorch training run in a run file. It needs only PyTorch, h5py and their NumPy."""
