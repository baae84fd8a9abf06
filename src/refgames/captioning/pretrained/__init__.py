"""Models of the transformers library in the seats."""
