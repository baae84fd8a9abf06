"""How plain modules are trained, alone or many at once. Start reading at `fitting`."""
