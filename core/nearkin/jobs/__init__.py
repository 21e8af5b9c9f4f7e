"""Training jobs: one whole run, from the data to a version that is served.

Each job stores a numbered version of a model. The gate is the set of checks that the version must
pass to replace the live one, which answers requests. Start with `job.py`.
"""
