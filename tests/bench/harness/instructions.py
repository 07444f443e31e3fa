"""Counts a server's instructions with callgrind, since other load on the machine moves times but hardly counts.

Only user space is counted: what a system call does in the kernel is not.
"""

import shutil
import signal
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from messages import ADD, FIRST_ID, Failure
from processes import TIMEOUT, HttpProcess, Process, Program
from workloads import Sample

# Starts a server, makes a number of `add` calls one at a time, and stops it.
Driver = Callable[[Program, int], None]

FEW_CALLS, MANY_CALLS = 200, 2_200


def stop(process: Process) -> None:
    """Sends a signal that no server handles, so that callgrind writes its counts with no shutdown in them."""
    process.child.send_signal(signal.SIGUSR1)
    if (status := process.child.wait(TIMEOUT)) != -signal.SIGUSR1:
        raise Failure(f"the server ended by itself, with status {status}")


def over_stdio(server: Program, calls: int) -> None:
    with closing(Process(server)) as process:
        for id_ in range(FIRST_ID, FIRST_ID + calls):
            process.verify(ADD, id_, process.round_trip(ADD.body(id_) + b"\n"))
        stop(process)


def over_http(server: Program, calls: int) -> None:
    with closing(HttpProcess(server)) as process:
        for id_ in range(FIRST_ID, FIRST_ID + calls):
            process.verify(ADD, id_, process.exchange(ADD.wire(server.port, id_=id_)))
        stop(process)


def count(drive: Driver, calls: int, server: Program, profile: Path) -> int:
    """The instructions of a whole run. Callgrind's output stays in `profile`."""
    profile.unlink(missing_ok=True)
    output = str(profile).replace("%", "%%")  # Valgrind expands `%p` and the like.
    # An empty environment, since the dynamic loader's work grows with it, and Cargo adds to it.
    valgrind = ["env", "-i", shutil.which("valgrind") or "valgrind", "--quiet", "--vgdb=no"]
    callgrind = [*valgrind, "--tool=callgrind", f"--callgrind-out-file={output}"]
    drive(replace(server, command=[*callgrind, *server.command]), calls)
    for line in profile.read_bytes().splitlines():
        if line.startswith(b"totals:"):
            return int(line.split()[1])
    raise Failure(f"no totals in {profile}")


def per_call(drive: Driver, server: Program, stem: Path) -> Sample:
    """The difference between two runs, which leaves out the start and the costs of first use."""
    few, many = (count(drive, calls, server, Path(f"{stem}.{calls}.out")) for calls in (FEW_CALLS, MANY_CALLS))
    return {"instructions/call": (many - few) / (MANY_CALLS - FEW_CALLS)}


def to_first_answer(server: Program, stem: Path) -> Sample:
    return {"instructions": count(over_stdio, 1, server, Path(f"{stem}.out"))}
