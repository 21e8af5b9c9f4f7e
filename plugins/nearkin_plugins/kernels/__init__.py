"""The compiled loops that embedders share. numba loads slowly, so import them inside `fit`."""
