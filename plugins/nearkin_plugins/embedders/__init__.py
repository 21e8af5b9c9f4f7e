"""The built-in methods (`Embedder` plugins), which learn user and item vectors from a graph.

A user's vector is a "query" and an item's a "key": their dot product is the score. A method's
`cost` is a rough estimate of a fit's CPU-seconds and peak bytes. Training refuses a fit that would
not get its memory, and the method `auto` picks the methods that its budget of time affords.
"""
