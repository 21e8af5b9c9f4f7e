pytest_plugins = ["exports", "postgres"]
