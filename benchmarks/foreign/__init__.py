"""Simulated test images that share no code with the package, and so none with its training.

The fields are PyGPE's (`pip install pygpe==2.0.4`), and the camera is written here in numpy.
Nothing in this folder may import `bec_ray`.
"""
