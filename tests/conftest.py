pytest_plugins = ["postgres"]
