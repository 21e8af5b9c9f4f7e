from nearkin.machine import collect_rarely

pytest_plugins = ["buckets", "exports", "postgres"]
collect_rarely()
