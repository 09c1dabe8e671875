"""Error policy: what a user can put right raises `NovaError`, with a message fit to show as it is.

Any other exception is a fault in Nova, and keeps its traceback.
"""


class NovaError(Exception):
    """A refusal. The message names the cause, and the file where there is one."""


# What the panel and the command line show as one plain message: refusals, and failures of the disk.
USER_ERRORS = (NovaError, OSError)
