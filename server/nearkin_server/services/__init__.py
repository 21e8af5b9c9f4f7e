"""The RPCs' handlers. Each takes a protobuf message and returns one, for gRPC and HTTP alike."""
