"""The faults. Each takes the cluster and the process ids of a running crew, the leader's first."""

import os
import signal
import time

from tests.servers import wait_until

OUTAGE_SECONDS = 1
FULL_SECONDS = 4


def kill_leader(cluster, crew):
    os.kill(crew[0], signal.SIGKILL)


def kill_helper(cluster, crew):
    os.kill(crew[-1], signal.SIGKILL)


def kill_whole_worker(cluster, crew):
    host = cluster.host_of(crew[0])
    host.kill()
    cluster.replace(host)


def kill_api(cluster, crew):
    cluster.api.kill()
    cluster.start_api()


def pause_leader(cluster, crew):
    _pause(cluster, crew[0])


def pause_helper(cluster, crew):
    _pause(cluster, crew[-1])


def redeploy_leader(cluster, crew):
    _redeploy(cluster, crew[0])


def redeploy_helper(cluster, crew):
    _redeploy(cluster, crew[-1])


def restart_redis_empty(cluster, crew):
    _restart(cluster.redis)


def restart_postgres(cluster, crew):
    _restart(cluster.postgres)


def fail_a_write(cluster, crew):
    """The next checkpoint or model to be stored is refused."""
    cluster.sql("SELECT setval('writes_to_fail', 1, false)")


def fill_the_disk(cluster, crew):
    """Another program takes every byte of the database's disk that comes free, for a while."""
    disk, until = cluster.postgres.disk, time.monotonic() + FULL_SECONDS
    while time.monotonic() < until:
        disk.fill()
        time.sleep(0.1)
    disk.unfill()
    if cluster.postgres.process.poll() is not None:  # Its own checkpoint found no room.
        cluster.postgres.start()


def kill_whoever_leads(cluster, job_id):
    """Make a job one that always kills its worker, until it ends."""
    killed = set()

    def has_ended():
        job = cluster.workload.job(job_id)
        for leader in set(cluster.crew_of(job_id)[:1]) - killed:
            killed.add(leader)
            os.kill(leader, signal.SIGKILL)
        return job.finished_at is not None

    wait_until(has_ended, seconds=180)


def cancel_near_the_end(cluster, rng):
    """Cancel a job at about the moment that it ends. Give its id and the status in the answer."""
    workload = cluster.workload
    started = time.monotonic()
    workload.ended(workload.submit())
    seconds = min(time.monotonic() - started, 0.5)
    job_id = workload.submit()
    time.sleep(rng.uniform(0.3, 1.1) * seconds)
    return job_id, workload.cancel(job_id)["status"]


def _pause(cluster, pid):
    os.kill(pid, signal.SIGSTOP)
    time.sleep(cluster.settings.lease_seconds + 1)
    os.kill(pid, signal.SIGCONT)


def _redeploy(cluster, pid):
    host = cluster.host_of(pid)
    assert host.terminate() == 0
    cluster.replace(host)


def _restart(server):
    server.stop()
    time.sleep(OUTAGE_SECONDS)
    server.start()


KILLS = (kill_leader, kill_helper, kill_whole_worker)
PAUSES = (pause_leader, pause_helper)
DEPLOYS = (redeploy_leader, redeploy_helper)
OUTAGES = (kill_api, restart_redis_empty, restart_postgres, fail_a_write, fill_the_disk)
ON_A_CREW = (*KILLS, *PAUSES, *DEPLOYS, *OUTAGES)
