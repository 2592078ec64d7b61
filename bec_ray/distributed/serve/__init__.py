"""The HTTP endpoint: a gateway that checks and batches requests, before Ray Serve's replicas."""
