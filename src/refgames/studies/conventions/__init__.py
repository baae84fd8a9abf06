"""The conventions study, our own: what happens to descriptions when the same pictures come back?"""
