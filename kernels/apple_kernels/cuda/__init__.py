"""Compile and launch CUDA C++ with only what PyTorch's CUDA wheels and the driver bring."""
