"""gpubn inside other libraries. Each module needs its library, which gpubn does not install."""
