"""Anyone's message log: files → rounds → analysis → text, JSON or a picture."""
