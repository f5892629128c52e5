"""Training on a Dask cluster. No disk is shared: each record travels back to the caller."""

import pickle
import tempfile
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal, NamedTuple

from filelock import BaseFileLock

from groklab import machine
from groklab.config.run_config import Device, Precision, RunConfig
from groklab.console import say
from groklab.errors import InputError, SchedulerLost, WorkerLost, WorkerUnfit, warn
from groklab.execute.workers import Outcome, Report, latest_steps, train_pickled
from groklab.store.locks import claim
from groklab.store.provenance import code_hash
from groklab.store.records import RECORD, Record, load_provenance, load_record, save_run

CONNECT_SECONDS = 10
REPORT_SECONDS = 2.0
JOIN_SECONDS = 0.5  # between looks for a first worker
_ONE_RUN = threading.Lock()  # warnings are caught for a whole process, so its runs take turns


def train_remotely(
    config: bytes, run_id: str, topic: str
) -> tuple[Outcome, dict[str, Any], dict[str, Any], list[Report]]:
    """Train on a worker. Returns the outcome, the record's content, its provenance and the reports.

    The run's progress goes to the caller as Dask events of this `topic`. The run's own failure is in
    the outcome, so whatever this raises is the worker's: a missing package or GPU, or a full disk.
    """
    from distributed import get_worker

    worker, reported = get_worker(), time.monotonic()
    reports, sent = list[Report](), 0
    run = pickle.loads(config)
    machine.check_device(run.device)
    for _, plugin in run.plugins:
        plugin.load()

    def show(report: Report) -> None:
        nonlocal reported, sent
        reports.append(report)
        if time.monotonic() - reported >= REPORT_SECONDS:
            worker.log_event(topic, [run_id, reports[sent:]])
            reported, sent = time.monotonic(), len(reports)

    with _ONE_RUN, tempfile.TemporaryDirectory(dir=worker.local_directory) as scratch:
        outcome = train_pickled(config, Path(scratch), show)
        if outcome.error:
            return outcome, {}, {}, reports
        return outcome, load_record(scratch).content, load_provenance(Path(scratch)), reports


def _precision_here(precision: Precision, device: Device) -> Literal["fp32", "bf16"]:
    machine.check_device(device)
    return machine.resolve_precision(precision, device)


class _Job(NamedTuple):
    run_id: str
    folder: Path
    lock: BaseFileLock
    worker: str
    answer: Future[Any]  # of `train_remotely`


class DaskWorkers:
    """The workers of the scheduler at `address`. The caller locks a run's folder while it trains.

    Each run is sent to a worker by name. Left to Dask, one that fails at once would get them all.
    """

    def __init__(self, address: str) -> None:
        try:
            from distributed import Client
        except ImportError:
            raise InputError("a scheduler needs Dask: install groklab's `cluster` extra") from None
        self.address, self._topic = address, f"groklab-{uuid.uuid4()}"
        self._reports: dict[str, list[Report]] = {}  # by run id
        self._held: dict[Future[Any], _Job] = {}
        self._fit: list[str] = []  # the addresses of the workers that can be given runs
        self._unfit: dict[str, str] = {}  # why each of the others cannot
        try:
            self.client: Any = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
        except (OSError, TypeError, ValueError) as error:
            raise InputError(f"no Dask scheduler answers at {address}: {error}") from None
        try:
            self._survey()
            self.client.subscribe_topic(self._topic, self._hear)
        except BaseException:
            self.client.close()
            raise

    @property
    def capacity(self) -> int:
        """One run for each worker that can serve."""
        return len(self._survey())

    def resolve_precision(self, precision: Precision, device: Device) -> Literal["fp32", "bf16"]:
        if not self._survey():
            say("Waiting for a worker to join.")
        while True:
            for worker in self._fit:
                answer = self._ask(worker, _precision_here, precision, device)
                if not isinstance(answer, Exception):
                    return answer
                self._leave_out(worker, str(answer))
            if not self._survey():
                time.sleep(JOIN_SECONDS)

    def submit(self, config: RunConfig, folder: Path) -> Future[Any]:
        busy = [job.worker for job in self._held.values()]
        worker, job = min(self._fit, key=busy.count), pickle.dumps(config)
        lock, answer = claim(folder), Future[Any]()
        try:
            if (folder / RECORD).exists():  # another command has finished it
                answer.set_result((Outcome([]), {}, {}, []))
            else:
                with self._connected():
                    executor = self.client.get_executor(pure=False, workers=[worker])
                    answer = executor.submit(train_remotely, job, config.run_id, self._topic)
        except BaseException:
            lock.release()
            raise
        ended = Future[Any]()  # since `wait` does not notice that a future has been cancelled
        answer.add_done_callback(lambda _: ended.set_result(None))
        self._held[ended] = _Job(config.run_id, folder, lock, worker, answer)
        self._reports[config.run_id] = []
        return ended

    def steps(self, future: Future[Any]) -> tuple[int, int]:
        return latest_steps(self._reports[self._held[future].run_id])

    def reports(self, future: Future[Any]) -> list[Report]:
        job = self._held[future]
        if job.answer.done() and not job.answer.cancelled() and not job.answer.exception():
            return list(job.answer.result()[-1])  # the last of them were sent in no event
        return self._reports[job.run_id]

    def collect(self, future: Future[Any]) -> Outcome:
        from distributed import KilledWorker

        job = self._held.pop(future)
        del self._reports[job.run_id]
        try:
            if job.answer.cancelled() or isinstance(job.answer.exception(), KilledWorker):
                with self._connected():  # or else it is the scheduler that is lost
                    self.client.nthreads()
                raise WorkerLost("its worker died")
            if error := job.answer.exception():
                self._leave_out(job.worker, f"{type(error).__name__}: {error}")
                raise WorkerUnfit
            outcome, content, provenance, _ = job.answer.result()
            if content:
                save_run(job.folder, Record(content), provenance)
            return outcome
        finally:
            job.lock.release()

    def close(self) -> None:
        for job in self._held.values():
            job.lock.release()
        self.client.close()

    def _survey(self) -> list[str]:
        """The workers that can serve now. It checks new ones, and gives up the runs of lost ones."""
        for worker in self._present() - {*self._fit, *self._unfit}:
            # Sent as a lambda, so that a worker without groklab answers with its ImportError.
            theirs = self._ask(
                worker, lambda: __import__("groklab.store.provenance").store.provenance.code_hash()
            )
            if theirs == code_hash():
                self._fit.append(worker)
            else:
                cause = "it has different groklab code, or none. Install the same commit there"
                self._leave_out(worker, cause)
        present = self._present()
        self._fit = [w for w in self._fit if w in present and w not in self._unfit]
        for job in self._held.values():
            if job.worker not in present:
                job.answer.cancel()
        if present and present <= self._unfit.keys():
            worker = min(present)
            raise InputError(f"no worker can serve. Of {worker}: {self._unfit[worker]}")
        return self._fit

    def _present(self) -> set[str]:
        with self._connected():
            return set(self.client.nthreads())

    def _ask(self, worker: str, function: Callable[..., Any], *arguments: Any) -> Any:
        """What a function returns on a worker, or the exception that it raises."""
        with self._connected():
            return self.client.run(function, *arguments, workers=[worker], on_error="return")[
                worker
            ]

    def _leave_out(self, worker: str, cause: str) -> None:
        self._unfit[worker] = cause
        warn(f"worker {worker} gets no runs: {cause}")

    def _hear(self, event: tuple[float, list[Any]]) -> None:
        run_id, reports = event[1]
        self._reports.get(run_id, []).extend(reports)  # an event can come after its run's answer

    def _lost(self) -> SchedulerLost:
        return SchedulerLost(
            f"lost the Dask scheduler at {self.address}. Finished runs are kept. To resume, start "
            "it and its workers again and repeat the command, or train without a scheduler."
        )

    @contextmanager
    def _connected(self) -> Iterator[None]:
        """Around calls to the scheduler, which fail in many ways once it is gone."""
        if self.client.status != "running":
            raise self._lost()
        try:
            yield
        except Exception as error:
            if isinstance(error, OSError | CancelledError) or self.client.status != "running":
                raise self._lost() from None
            raise
