"""Records the time and objective of a solver at each of its settings, in a child process."""

import multiprocessing
import time
import warnings
from multiprocessing.connection import Connection

import numpy as np

from bench.support.solvers import BenchmarkSolver
from bench.support.tasks import Task


def _time_settings(
    task: Task, solver: BenchmarkSolver, target_objective: float, max_seconds: float, sender: Connection
) -> None:
    warnings.simplefilter("ignore")
    for setting in solver.settings:
        seconds: list[float] = []
        while len(seconds) < 5 and sum(seconds) < 0.15:
            start = time.perf_counter()
            solution = solver.fit(task, setting)
            seconds.append(time.perf_counter() - start)
        with np.errstate(all="ignore"):
            objective = task.compute_objective(*solution)
        sender.send((min(seconds), objective))
        if objective <= target_objective or min(seconds) > max_seconds:
            return


def record_trace(
    task: Task,
    solver: BenchmarkSolver,
    timeout_seconds: float,
    target_objective: float = 0.0,
    max_seconds: float = np.inf,
) -> list[tuple[float, float]]:
    """Return (seconds, objective) for each setting, until one reaches `target_objective` or exceeds `max_seconds`.

    The fits run in a child process, which isolates their thread pools and is killed after `timeout_seconds` in one fit.
    """
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=_time_settings, args=(task, solver, target_objective, max_seconds, sender))
    process.start()
    sender.close()
    points = []
    try:
        while receiver.poll(timeout_seconds + 0.5):
            points.append(receiver.recv())
    except EOFError:
        pass
    process.kill()
    process.join()
    return points


def get_seconds_to_target(points: list[tuple[float, float]], target_objective: float) -> float:
    return min((seconds for seconds, objective in points if objective <= target_objective), default=np.inf)
