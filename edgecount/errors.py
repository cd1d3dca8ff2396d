"""The one exception that means "the input is wrong", as opposed to a bug."""


class EdgecountError(Exception):
    """A mistake that the user can fix. Its message names the cause and the fix."""
