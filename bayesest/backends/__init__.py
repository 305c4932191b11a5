"""Run PyTensor graphs on NumPy, and hand them to nutpie. Only this folder touches a library's internals."""
