"""The plugin interface: the base classes, what a fit is given, and how plugins are found."""
