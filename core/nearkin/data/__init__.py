"""The data types that go into training: a log, a catalogue and a graph, and their value parsers.

Start with `interactions.py` (the log), `catalog.py` (attributes) and `graph.py` (a method's input).
"""
