"""The inner loops of a request, compiled by numba. Their plain versions are in the tests."""
