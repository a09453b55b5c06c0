"""Many jobs of two projects under faults in a seeded order."""

import random
import time
from collections import Counter
from dataclasses import dataclass, field

from tests.faults import kinds
from tests.servers import wait_until
from tests.workload import ENDLESS, iterations_lasting

FITS = (
    {"method": "regional", "loss": "frobenius"},
    {"method": "regional", "loss": "kl"},
    {"method": "regional-classic", "loss": "frobenius"},
    {"method": "nmf", "loss": "frobenius"},
)


@dataclass
class Findings:
    jobs: list[str] = field(default_factory=list)
    faults: Counter = field(default_factory=Counter)
    seconds_to_resume: list[float] = field(default_factory=list)
    wrong: list[str] = field(default_factory=list)


class Campaign:
    def __init__(self, cluster, seed):
        self.cluster = cluster
        self.workload = cluster.workload
        self.rng = random.Random(seed)
        self.findings = Findings()

    def run(self, jobs, faults, say=lambda _: None):
        """Meet each kind of fault equally often, each time with new jobs in the queue."""
        every_kind = [*kinds.ON_A_CREW, self.redis_down_at_submission, self.cancel_and_delete]
        plan = []
        while len(plan) < faults:
            plan += self.rng.sample(every_kind, len(every_kind))
        for number, fault in enumerate(plan[:faults], 1):
            while len(self.findings.jobs) < jobs * number / faults - 1:
                self.submit(self.rng.choice(FITS), self.rng.choice([None, 1, 2, 3]), 0.2)
            if fault in kinds.ON_A_CREW:
                self.strike(fault)
            else:
                fault()
            self.findings.faults[fault.__name__] += 1
            say(f"{number}/{faults} {fault.__name__}")
        self.judge()
        return self.findings

    def submit(self, fit, workers, seconds):
        length = iterations_lasting(seconds, **fit)
        seed = self.rng.randrange(4)
        project = self.rng.choice([self.workload, self.cluster.neighbour])
        self.findings.jobs.append(
            project.submit(workers=workers, max_iter=length, seed=seed, **fit)
        )
        return self.findings.jobs[-1]

    def strike(self, fault):
        victim, crew = self.running_crew(2 if "helper" in fault.__name__ else 1)
        struck = time.monotonic()
        fault(self.cluster, crew)
        if fault in kinds.KILLS:
            self.workload.when(
                victim.id,
                lambda job: job.finished_at or (job.attempt > victim.attempt and job.workers_used),
            )
            self.findings.seconds_to_resume.append(time.monotonic() - struck)

    def running_crew(self, least):
        """Start a job for a crew, and give it and its crew at a random moment of its run."""
        while True:
            job_id = self.submit(self.rng.choice(FITS[:3]), self.rng.choice([2, 3]), 0.7)
            delay = self.rng.uniform(0, 0.8)
            self.workload.when(
                job_id, lambda job: job.finished_at or (job.workers_used or 0) >= least
            )
            time.sleep(delay)
            job, crew = self.workload.job(job_id), self.cluster.crew_of(job_id)
            if len(crew) >= least:
                return job, crew
            wait_until(lambda: not any(live.job for live in self.cluster.workers()), 300)

    def redis_down_at_submission(self):
        self.cluster.redis.stop()
        self.submit(FITS[0], 2, 0.2)
        time.sleep(kinds.OUTAGE_SECONDS)
        self.cluster.redis.start()

    def cancel_and_delete(self):
        self.submit(FITS[0], 2, 0.2)
        job_id, answer = kinds.cancel_near_the_end(self.cluster, self.rng)
        if self.workload.ended(job_id).status != answer:
            self.findings.wrong.append(f"{job_id} did not stay {answer}")
        self.workload.http.delete(f"/v1/jobs/{job_id}").raise_for_status()

    def poison(self):
        job_id = self.workload.submit(workers=1, max_iter=ENDLESS)
        kinds.kill_whoever_leads(self.cluster, job_id)
        if "died" not in (self.workload.job(job_id).error or ""):
            self.findings.wrong.append(f"{job_id} killed its workers and gave no such reason")

    def judge(self):
        for job_id in self.findings.jobs:
            job = self.workload.ended(job_id, seconds=300)
            if not self.workload.is_right(job):
                self.findings.wrong.append(f"{job_id} {job.status}: {job.error or 'other bits'}")
        self.findings.wrong += self.cluster.broken_promises()
