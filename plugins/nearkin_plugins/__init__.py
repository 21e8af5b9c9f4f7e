"""The built-in plugins. They use nearkin's public names only, as anyone's would."""
