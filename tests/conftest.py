pytest_plugins = ["buckets", "exports", "postgres"]
