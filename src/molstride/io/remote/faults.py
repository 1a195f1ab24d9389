"""What goes wrong between here and a bucket: which faults pass, and how to word the others."""

import errno
import functools
import random
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import ParamSpec, TypeVar

from molstride.errors import MolstrideError

P = ParamSpec("P")
T = TypeVar("T")

PAUSES = (0.25, 0.5, 1.0, 2.0)
# The clients retry some faults themselves, for up to half a minute. That is repeated only once.
_SECONDS_TO_KEEP_TRYING = 20
# By name, because the clients are optional: botocore's, aiohttp's and requests' lost connections.
_LOST_CONNECTION = {
    "ConnectionError",
    "TimeoutError",
    "HTTPClientError",
    "IncompleteReadError",
    "ClientConnectionError",
    "ClientPayloadError",
}


class NotFound(MolstrideError):
    """The storage answered, and has nothing at that place."""


class Unreachable(MolstrideError):
    """The storage did not answer, or refused: nothing is known of what it holds."""


class Damaged(OSError):
    """What arrived is not what is stored. Another try may do better."""


def retrying(function: Callable[P, T]) -> Callable[P, T]:
    """`function`, called again after a passing fault. The last error is raised as it is.

    A write whose answer was lost is made twice, so an exclusive one may then find its own file.
    """

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> T:
        give_up = None
        for pause in PAUSES:
            started = time.monotonic()
            try:
                return function(*args, **kwargs)
            except Exception as error:
                # A long transfer that breaks still gets a second try.
                late = give_up is not None and time.monotonic() > give_up
                if late or not _is_passing(error):
                    raise
            give_up = give_up or started + _SECONDS_TO_KEEP_TRYING
            time.sleep(pause * random.SystemRandom().uniform(0.5, 1.5))
        return function(*args, **kwargs)

    return call


def _is_passing(error: BaseException) -> bool:
    if isinstance(error, MolstrideError | FileExistsError):
        return False
    if status := _status(error):
        # S3 answers 409 to one of two conditional writes that cross, and asks for another try.
        return status in (408, 409, 429) or (status >= 500 and status != 501)
    return (
        isinstance(error, Damaged)
        or getattr(error, "errno", None) == errno.EBUSY
        or any(kind.__name__ in _LOST_CONNECTION for kind in type(error).__mro__)
        or (error.__cause__ is not None and _is_passing(error.__cause__))
    )


@contextmanager
def explained(location: object, verb: str = "read") -> Iterator[None]:
    """Turn whatever a client raises into `NotFound` or `Unreachable`."""
    try:
        yield
    except MolstrideError:
        raise
    except Exception as error:
        # fsspec's HTTP client calls every failure "not found", with the true one as its cause.
        cause = error.__cause__ if isinstance(error, FileNotFoundError) else None
        if isinstance(error, FileNotFoundError) and (cause is None or _status(cause) == 404):
            what = "There is nothing at" if verb == "read" else "There is no bucket or folder for"
            raise NotFound(f"{what} {location}. Check the name.") from error
        reason = " ".join(str(cause or error).split()).rstrip(".") or type(error).__name__
        if isinstance(error, Damaged):
            remedy = "Try again; if that fails too, store the file anew"
        elif _is_passing(error):
            reason = f"the storage cannot be reached ({reason})"
            remedy = "Check the network and the endpoint, and try again"
        else:
            remedy = "Check the name, your credentials and their permissions"
        raise Unreachable(f"Cannot {verb} {location}: {reason}. {remedy}.") from error


def _status(error: BaseException) -> int | None:
    """The HTTP status in an error of botocore, gcsfs or aiohttp."""
    response = getattr(error, "response", None)
    if isinstance(response, dict):
        return response.get("ResponseMetadata", {}).get("HTTPStatusCode")
    status = getattr(error, "status", None) or getattr(error, "code", None)
    return status if isinstance(status, int) else None
