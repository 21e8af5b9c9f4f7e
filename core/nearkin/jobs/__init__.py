"""One whole run, from the data to a live version, and the gate that guards it."""
