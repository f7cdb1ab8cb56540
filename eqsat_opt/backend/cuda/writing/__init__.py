"""Writes programs as text: kernels in CUDA C++, and host code in C++ or Python."""
