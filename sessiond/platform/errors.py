"""The errors of this package, which its callers turn into sessiond's own."""


class AddressTaken(Exception):
    """Another process is listening there."""


class AddressUnusable(Exception):
    """Nothing can listen there. Its arguments are a message and a hint."""


class Killed(Exception):
    """A confined child was ended by force, as it is when it passes a limit."""
