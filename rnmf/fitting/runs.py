"""The runs of the loop that make up one job: trials of settings, then the fit itself."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, Literal

import numpy as np

from rnmf.core.arrays import Arrays, Floats
from rnmf.core.loss import Loss
from rnmf.engine.control import Decision, Stopped, Supervisor
from rnmf.engine.crew import Crew
from rnmf.engine.exchange import Alone
from rnmf.engine.loop import History, iterate
from rnmf.engine.solver import Solver
from rnmf.engine.threads import Threads
from rnmf.engine.training import Training
from rnmf.evaluation.stability import compared_rows
from rnmf.fitting.first_look import FirstLook, take_first_look
from rnmf.fitting.resamples import Resample, leaves_out_quiet, take_part
from rnmf.fitting.side_by_side import run_side_by_side
from rnmf.fitting.trial_fits import Trial, TrialPlan, for_scoring, measure_trial
from rnmf.methods import SOLVERS
from rnmf.methods.regional import Regional
from rnmf.params import Holdout, Params
from rnmf.problem.definition import Problem

CHECKPOINT_VERSION = 2
SAVED, LOOK = "trial.", "first look"


class Runs:
    """A checkpoint holds the finished trials' results and the state of the run under way.

    Trials are asked for in an order that their results decide, so a resumed job replays them for
    free, and the first that it lacks is the one that was under way.
    """

    def __init__(
        self,
        problem: Problem,
        crew: Crew,
        threads: Threads,
        supervisor: Supervisor,
        checkpoint: Arrays | None,
    ) -> None:
        self._problem, self._crew, self._threads = problem, crew, threads
        self._searched = problem
        self._alone = Crew(Alone(), np.zeros_like(crew.owners))
        self._fitters = crew if problem.largest_crew > 1 else self._alone
        self._supervisor = supervisor
        version = checkpoint["version"][0] if checkpoint else None
        # Version 1 had another search and another `regional` objective, so only its factors count.
        outdated = self.finds_city or "auto" in problem.params.model_dump().values()
        resumes = version == CHECKPOINT_VERSION or (version == 1 and not outdated)
        self._checkpoint = checkpoint if resumes else None
        self._earlier = checkpoint if version == 1 and outdated else None
        self._results = {
            name.removeprefix(SAVED): result
            for name, result in (self._checkpoint or {}).items()
            if name.startswith(SAVED)
        }
        self._rows = compared_rows(len(problem.data.rows))
        self._trial_solvers: dict[Resample, Solver[Any]] = {}
        self._final: Solver[Any] | None = None
        self._is_iterating = self._has_made_room = False

    @property
    def finds_city(self) -> bool:
        """Whether the method finds the city-wide patterns before any fit."""
        return self._solver_name(self._problem) == "regional"

    @contextmanager
    def keeping_trials(self) -> Iterator[None]:
        """A job that is suspended between two runs loses none of the trials that it finished."""
        try:
            yield
        except Stopped as stop:
            has_more = self._results and self._checkpoint is None and not self._is_iterating
            if has_more and self._crew.leads and stop.decision is Decision.SUSPEND:
                self._save(self._supervisor, {})
            raise

    @property
    def takes_part_in_fit(self) -> bool:
        """Where the data cannot be divided, helpers serve the search alone."""
        return self._crew.leads or self._fitters is self._crew

    def hide_held_totals(self) -> Problem:
        """Totals decide which regions are sampled, so give the search the training cells' own."""
        problem, data = self._problem, self._problem.data
        if problem.params.holdout and leaves_out_quiet(problem):
            totals = np.empty(0)
            if self.takes_part_in_fit:
                own = [region.stats.total for region in self._final_solver().regions]
                totals = self._fitters.gather_rows(np.array(own, dtype=np.float64))
            tallies = data.tallies._replace(total=self._crew.broadcast(totals))
            self._searched = replace(problem, data=replace(data, tallies=tallies))
        return self._searched

    def default_loss(self) -> Loss:
        """Give the loss that suits all the training cells. A sample has fewer zeros than they."""
        loss = _choose_loss(self._final_solver()) if self.takes_part_in_fit else 0
        return Loss(int(self._crew.broadcast(np.array(loss))[0]))

    def first_look(self) -> FirstLook:
        """The leader decides, since CPUs could round a spectrum differently."""
        if LOOK not in self._results:
            look = take_first_look(self._searched) if self._crew.leads else FirstLook()
            self._results[LOOK] = self._crew.broadcast(np.array(look))
        guess, clear, least, *flags = map(int, self._results[LOOK])
        return FirstLook(guess, clear, least, *map(bool, flags))

    def trial(self, plans: Iterator[TrialPlan]) -> Trial:
        """Fit the first plan's resample, and score the fit on the cells that it hides.

        Idle members fit the next plans meanwhile. Their results wait until they are asked for,
        and have the same bits whoever found them, so the size of the crew changes no choice.
        """
        plan = next(plans)
        if plan.name not in self._results:
            if plan.resample.whole and not self._has_made_room:
                # From here on, trials are as large as the data.
                self._trial_solvers, self._final, self._has_made_room = {}, None, True
            if self._crew.exchange.size > 1 and self._problem.fits_trials_apart(
                plan.resample.whole
            ):
                waiting = {each.name: each for each in (plan, *plans)}
                self._run_batch([waiting[name] for name in waiting if name not in self._results])
            else:
                self._results[plan.name] = self._run_trial(plan, self._crew, self._supervisor)
        return Trial.of(self._results[plan.name], self._rows)

    def resample_patterns(self, rank: int) -> list[Floats]:
        """Give versions of the city-wide patterns, if the method finds those with no fit."""
        if not self.finds_city:
            return []
        solver = self._final_solver()
        assert isinstance(solver, Regional)
        return [patterns[:, self._rows] for patterns in solver.resample_patterns(rank)]

    def fit(self, params: Params) -> tuple[Solver[Any], History]:
        self._trial_solvers.clear()
        solver = self._final_solver()
        return solver, self._run(solver, params, "fit", self._supervisor)

    def _final_solver(self) -> Solver[Any]:
        if self._final is None:
            holdout = self._problem.params.holdout
            self._final = self._solver(self._problem, self._fitters, [holdout] if holdout else [])
        return self._final

    def _run_batch(self, plans: list[TrialPlan]) -> None:
        """The leader takes the one that is needed, so a checkpoint is the same as without help."""
        if not self._crew.leads:
            self._checkpoint = None
        tasks = [partial(self._run_trial, plan, self._alone) for plan in plans]
        for at, result in run_side_by_side(self._crew, self._supervisor, tasks):
            self._results[plans[at].name] = result

    def _run_trial(self, plan: TrialPlan, crew: Crew, supervisor: Supervisor) -> Floats:
        solver = self._trial_solver(plan.resample, crew)
        solver.hurried = plan.hurried
        self._run(solver, plan.params, "search", supervisor)
        return measure_trial(solver, self._rows)

    def _trial_solver(self, resample: Resample, crew: Crew) -> Solver[Any]:
        if resample not in self._trial_solvers:
            problem, regions, holdouts = take_part(self._searched, resample)
            solver = self._solver(problem, crew.among(regions), holdouts)
            solver.training.held = {at: for_scoring(h) for at, h in solver.training.held.items()}
            self._trial_solvers[resample] = solver
        return self._trial_solvers[resample]

    def _solver_name(self, problem: Problem) -> str:
        # With one region there is nothing to couple, and plain NMF can spread it over threads.
        lone = problem.method == "regional" and len(problem.data.regions) == 1
        return "nmf" if lone else problem.method

    def _solver(self, problem: Problem, crew: Crew, holdouts: list[Holdout]) -> Solver[Any]:
        solver = SOLVERS[self._solver_name(problem)]
        return solver(problem, Training(problem.data, crew, self._threads, holdouts))

    def _run(
        self,
        solver: Solver[Any],
        params: Params,
        stage: Literal["search", "fit"],
        supervisor: Supervisor,
    ) -> History:
        if getattr(params, "loss", None) is None:
            params = params.model_copy(update={"loss": _choose_loss(solver).label})
        # An earlier model may have seen the cells that a trial is scored on.
        solver.start(params, warm=stage == "fit" and self._problem.init is not None)
        if stage == "fit" and self._earlier and _can_adopt(solver, self._earlier):
            solver.adopt(self._earlier)
            solver.resume()
        checkpoint, self._checkpoint = self._checkpoint, None
        state = checkpoint if checkpoint and "steps" in checkpoint else None
        self._is_iterating = True
        history = iterate(solver, supervisor, stage, partial(self._save, supervisor), state)
        self._is_iterating = False
        return history

    def _save(self, supervisor: Supervisor, state: Arrays) -> None:
        trials = {SAVED + name: result for name, result in self._results.items()}
        supervisor.save(state | trials | {"version": np.array([CHECKPOINT_VERSION])})


def _choose_loss(solver: Solver[Any]) -> Loss:
    counts = [(region.stats.nonzero, region.stats.observed) for region in solver.regions]
    return Loss.default_for(*solver.training.crew.add_up(np.reshape(counts, (-1, 2)).astype(float)))


def _can_adopt(solver: Solver[Any], state: Arrays) -> bool:
    """It may be of another rank. And the published rules count their updates from their start."""
    own = solver.state()
    lengths, _ = solver.training.crew.vote(np.array([list(map(len, own.values()))]), 0)
    return solver.descends and all(
        name in state and state[name].shape == (length, *own[name].shape[1:])
        for name, length in zip(own, lengths, strict=True)
    )
