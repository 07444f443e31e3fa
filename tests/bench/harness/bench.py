"""Runs the comparisons. `cargo xtask bench` builds the programs and starts this."""

import argparse
import os
import resource
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path

from messages import ADD, echo, list_tools
from processes import Program
from report import HEADING, Result, chart
from workloads import (
    Round,
    Sample,
    client_load,
    cold_start,
    http_client_load,
    http_load,
    idle_memory,
    listen_memory,
    publish,
    session_memory,
    stdio_load,
)

Contestants = dict[str, AbstractContextManager[Round]]
FIRST_PORT = 18100
WINDOW = 64  # Requests in flight when pipelining; all of them fit in a pipe's buffer.


def afresh(measure: Callable[..., Sample], *arguments: object) -> AbstractContextManager[Round]:
    """A workload that starts its program again for each round."""
    return nullcontext(partial(measure, *arguments))


def plan(folder: Path, peers: Path, cores: list[int], seconds: int) -> dict[str, tuple[float | None, Contestants]]:
    """Each comparison, with its target. Nothing runs until a contestant is entered."""
    paths = {"rmcp": peers / "peer-rmcp", "Compère": folder / "bench-server", "floor": peers / "peer-floor"}
    servers = [Program(name, [str(paths[name])], port, {cores[-1]}) for port, name in enumerate(paths, FIRST_PORT)]
    ours, other = servers[1], replace(servers[1], port=FIRST_PORT)
    paths = {"rmcp": peers / "peer-rmcp-client", "Compère": folder / "bench-client"}
    clients = [Program(name, [str(paths[name])], port, {cores[-1]}) for port, name in enumerate(paths, FIRST_PORT)]

    def each(
        workload: Callable[[Program], AbstractContextManager[Round]], programs: list[Program] = servers
    ) -> Contestants:
        return {program.name: workload(program) for program in programs}

    def over_http(client: Program) -> AbstractContextManager[Round]:
        return http_client_load(client, replace(ours, port=client.port, cores={cores[0]}), seconds)

    def workers(count: int) -> AbstractContextManager[Round]:
        command = ["env", f"TOKIO_WORKER_THREADS={count}", *clients[1].command]
        return client_load(replace(clients[1], command=command, cores=set(cores)), seconds)

    return {
        "http-call": (0.33, each(lambda it: http_load(ADD, 32, it, seconds))),
        "http-list": (0.20, each(lambda it: http_load(list_tools(200), 8, it, seconds, tools=200))),
        "http-echo": (0.50, each(lambda it: http_load(echo(1), 4, it, seconds))),
        "http-sessions": (0.25, each(lambda it: http_load(ADD, 32, it, seconds, sessions=256))),
        "stdio-latency": (0.60, each(lambda it: stdio_load(1, it, seconds))),
        "stdio-pipelined": (0.25, each(lambda it: stdio_load(WINDOW, it, seconds))),
        "session-memory": (0.05, each(lambda it: afresh(session_memory, 2_000, it), servers[:2])),
        "listen-memory": (0.40, each(lambda it: afresh(listen_memory, 1_000, it))),
        "idle-memory": (1.5, each(lambda it: afresh(idle_memory, it))),
        "cold-start": (2.5, each(lambda it: cold_start(it, seconds))),
        "client-http": (0.50, each(over_http, clients)),
        "client-stdio": (0.50, each(lambda it: client_load(it, seconds, "--child", *ours.command), clients)),
        "growth-list": (
            None,
            {
                f"{n:,} tools:": http_load(list_tools(n), 8, it, seconds, tools=n)
                for n, it in [(200, ours), (2_000, other)]
            },
        ),
        "growth-echo": (None, {f"{n} MiB:": http_load(echo(n), 4, it, seconds) for n, it in [(1, ours), (10, other)]}),
        # With the 50 that warm it up, the larger is the default limit.
        "growth-sessions": (None, {f"{n:,} sessions:": afresh(session_memory, n, ours) for n in (9_995, 99_950)}),
        "growth-publish": (None, {f"{n:,} streams:": afresh(publish, n, ours) for n in (1_000, 10_000)}),
        "growth-workers": (None, {"one worker:": workers(1), "two:": workers(2)}),
    }


def measure(contestants: Contestants, rounds: int) -> dict[str, list[Sample]]:
    """Runs the contestants in turn, each round in another order."""
    names = list(contestants)
    samples: dict[str, list[Sample]] = {name: [] for name in names}
    with ExitStack() as stack:
        runs = {name: stack.enter_context(contestants[name]) for name in names}
        for number in range(rounds):
            shift = number % len(names)
            for name in names[shift:] + names[:shift]:
                samples[name].append(runs[name]())
    return samples


def main() -> None:
    parser = argparse.ArgumentParser(prog="cargo xtask bench", description=__doc__)
    parser.add_argument("prefix", nargs="*", help="run only the workloads whose names start so")
    parser.add_argument("--rounds", type=int, default=5, help="growth gets three at most")
    parser.add_argument("--seconds", type=int, default=2, help="the length of one round")
    parser.add_argument("--programs", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--peers", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--chart", type=Path, required=True, help=argparse.SUPPRESS)
    options = parser.parse_args()

    cores = sorted(os.sched_getaffinity(0))
    if len(cores) < 2:
        parser.error("two cores are needed: one for the server, and one for the load")
    if min(options.rounds, options.seconds) < 1:
        parser.error("--rounds and --seconds must be at least 1")
    comparisons = plan(options.programs, options.peers, cores, options.seconds)
    chosen = [name for name in comparisons if name.startswith(tuple(options.prefix or [""]))]
    if not chosen:
        parser.error(f"no such workload. There are: {', '.join(comparisons)}")
    os.sched_setaffinity(0, {cores[0]})  # wrk inherits this.
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))

    print(HEADING, flush=True)
    results = []
    for name in chosen:
        target, contestants = comparisons[name]
        rounds = options.rounds if target else min(options.rounds, 3)
        results.append(Result(name, measure(contestants, rounds), target))
        print(results[-1].rows(), flush=True)
    if not options.prefix:
        options.chart.write_text(chart(results), encoding="utf-8")
        print(f"\nDrew {options.chart}")


if __name__ == "__main__":
    main()
