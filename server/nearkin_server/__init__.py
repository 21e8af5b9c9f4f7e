"""The nearkin server, which serves a store's trained models over gRPC and HTTP.

`commands.py` has `nearkin serve`, `workers.py` starts its processes, and `server.py` assembles
each. Requests are handled in `services/`, on the models that `serving/` keeps loaded.
"""
