"""Runs a function in a child process whose memory and processor time are capped."""

import multiprocessing
import resource
from pathlib import Path

MORE_MEMORY = 512 * 2**20
PROCESSOR_SECONDS = 10


def capped(work):
    """What it returns, or else its exception as `Name: message`."""
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=_run, args=(work, sender))
    child.start()
    sender.close()
    try:
        return receiver.recv()
    except EOFError:
        child.join()
        raise AssertionError(f"it passed a cap, or crashed: exit status {child.exitcode}") from None
    finally:
        child.join()


def _run(work, sender):
    size = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    for limit, most in (
        (resource.RLIMIT_AS, size + MORE_MEMORY),
        (resource.RLIMIT_CPU, PROCESSOR_SECONDS),
        (resource.RLIMIT_CORE, 0),
    ):
        resource.setrlimit(limit, (most, most))
    try:
        sender.send(work())
    except Exception as error:
        sender.send(f"{type(error).__name__}: {error}")
