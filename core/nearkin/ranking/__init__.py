"""The one ranking path, which the CLI, the evaluator and the server share."""
