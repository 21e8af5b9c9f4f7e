"""What the stages of a pipeline are given, and what they pass on."""
