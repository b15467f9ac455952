"""Plots with Matplotlib. They take plain values, and know nothing else of gpubn."""
