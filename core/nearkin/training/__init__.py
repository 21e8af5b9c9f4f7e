"""From a log to a model: hold out, fit, measure and refit."""
