"""Errors that a user can cause and mend. Each message names the cause, the place and the remedy."""


class StreamdetError(ValueError):
    """The base of all such errors. Commands print it without a traceback."""


class InputError(StreamdetError):
    """Samples, a recording or an option that cannot be used."""


class FitError(StreamdetError):
    """The recordings do not support the model that was asked for."""


class StorageError(StreamdetError):
    """Stored data is damaged, comes from a newer release, or belongs to another model."""
