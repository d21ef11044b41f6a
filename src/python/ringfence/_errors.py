"""An exception class for each rfResult_t."""


class Error(RuntimeError):
    """`lost_ranks` are those known to be dead, aborted or unreachable."""

    code = 3
    lost_ranks: tuple[int, ...] = ()


class DeviceError(Error):
    """The GPU runtime failed."""

    code = 1


class SystemCallError(Error):
    """The operating system or the network failed."""

    code = 2


class InternalError(Error):
    """A bug in Ringfence."""

    code = 3


class InvalidArgumentError(Error, ValueError):
    """An argument or a setting is out of range."""

    code = 4


class InvalidUsageError(Error):
    """The call isn't allowed in this state."""

    code = 5


class RemoteError(Error):
    """Another rank failed, aborted or died."""

    code = 6


class TimedOutError(Error):
    """A peer didn't answer before the deadline."""

    code = 8


class InvalidBufferError(Error, ValueError):
    """An array was refused."""

    code = 9


class MismatchError(Error):
    """Ranks disagree on a call or a setting."""

    code = 10


class AbortedError(Error):
    """This rank was aborted or interrupted."""

    code = 11


class InvalidHandleError(Error):
    """The communicator is closed, or belongs to the process that this one was forked from."""

    code = 12


class UnsupportedError(Error):
    """This build or this machine cannot do it."""

    code = 13


BY_CODE = {kind.code: kind for kind in Error.__subclasses__()}
