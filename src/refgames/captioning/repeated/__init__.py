"""Games in which the same pictures come back. Start reading at `loop`."""
