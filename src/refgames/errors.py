class UserError(Exception):
    """A mistake that the user can mend. It is shown as one message, without a traceback."""
