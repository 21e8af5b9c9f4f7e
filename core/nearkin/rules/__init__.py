"""Rules, which change a list after it is ranked. `rule.py` has their base class."""
