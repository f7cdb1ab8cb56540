"""Does the runs of an experiment that its folder does not hold yet."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import asdict, replace
from itertools import product
from typing import Any

from distributed import Client, Future, as_completed
from distributed.client import FutureCancelledError

from eqsat_opt.ir.location import Error, Source
from eqsat_opt.sweep.experiment import Experiment
from eqsat_opt.sweep.job import perform
from eqsat_opt.sweep.records import Outcome, Run, hash_of, versions
from eqsat_opt.sweep.store import Store


class Sweep:
    def __init__(self, experiment: Experiment, store: Store) -> None:
        self.experiment = experiment
        self.store = store
        self.sources: dict[str, Source] = {}
        self.whole_runs = list(self._whole_runs())
        self.ablations: dict[str, list[Run]] = {}
        """For each whole run that has ended, since only that tells which rules matched."""
        self.outcomes: dict[str, Outcome] = {}
        self.waiting: list[tuple[Run, list[str] | None]] = []
        """Each with the only rules that it is to run."""
        self.total = 0
        store.begin(experiment.source)
        for run in self.whole_runs:
            self._add(run, None)

    def run(self, cluster: AbstractContextManager[Client], report: Callable[[], None]) -> None:
        """Each outcome is stored as it comes."""
        self._list_runs()
        if self.waiting:
            with cluster as client:
                self._run_on(client, report)

    def _run_on(self, client: Client, report: Callable[[], None]) -> None:
        # As tasks and not scattered data, the texts are sent once and yet outlive a worker.
        texts = {
            key: client.submit(bytes, source.text.encode(errors="surrogateescape"), pure=False)
            for key, source in self.sources.items()
        }
        running: dict[Future[Any], Run] = {}
        ending = as_completed(loop=client.loop)
        while self.waiting or running:
            for run, only_rules in self.waiting:
                files = [texts[key] for key in (run.input_hash, *run.rule_files.values())]
                future = client.submit(perform, run, only_rules, self.experiment.timeout, *files, pure=False)
                running[future] = run
                ending.add(future)
            self.waiting.clear()
            future = next(ending)
            run, outcome = running.pop(future), _outcome_of(future)
            self.store.add(run, outcome)
            self._note(run, outcome)
            if self.waiting:
                self._list_runs()
            report()

    def _whole_runs(self) -> Iterator[Run]:
        experiment = self.experiment
        inputs = [(source.name, self._hash(source)) for source in experiment.inputs]
        axes = experiment.rule_sets, experiment.limits, experiment.extractors, experiment.fast_math
        for (name, content), rule_set, limits, extractor, fast_math in product(inputs, *axes):
            yield Run(
                input=name,
                input_hash=content,
                rule_set=rule_set.name,
                has_packaged_rules=rule_set.has_packaged,
                rule_files={source.name: self._hash(source) for source in rule_set.files},
                without_rule=None,
                extractor=extractor,
                fast_math=fast_math,
                split_input_file=experiment.split_input_file,
                limits=asdict(limits),
                versions=versions(),
            )

    def _hash(self, source: Source) -> str:
        self.sources[key := hash_of(source.text)] = source
        return key

    def _add(self, run: Run, only_rules: list[str] | None) -> None:
        """A crash may have been the machine's fault, and a longer timeout may be enough."""
        self.total += 1
        stored = self.store.outcome_of(run)
        if (
            stored is None
            or stored.status == "crashed"
            or (stored.status == "timeout" and stored.seconds < self.experiment.timeout)
        ):
            self.waiting.append((run, only_rules))
        else:
            self._note(run, stored)

    def _note(self, run: Run, outcome: Outcome) -> None:
        self.outcomes[run.key] = outcome
        wanted = self.experiment.ablate
        if run.without_rule is None and outcome.status == "ok" and wanted:
            # Without a rule that never matched, the run would be the same.
            names = [
                name
                for name, count in outcome.matches.items()
                if count and (wanted is True or name in wanted)
            ]
            self.ablations[run.key] = [replace(run, without_rule=name) for name in names]
            for ablation in self.ablations[run.key]:
                self._add(ablation, [name for name in outcome.matches if name != ablation.without_rule])

    def _list_runs(self) -> None:
        runs = (run for whole in self.whole_runs for run in (whole, *self.ablations.get(whole.key, ())))
        self.store.list_runs(self.experiment.source, runs)


def _outcome_of(future: "Future[Outcome]") -> Outcome:
    """Dask gives the run of a lost worker to another, a few times."""
    try:
        return future.result()
    except FutureCancelledError:
        raise Error("the Dask scheduler is gone; run the sweep again to go on from here") from None
    except Exception as error:
        return Outcome("crashed", 0.0, f"{type(error).__name__}: {error}".partition("\n")[0])
