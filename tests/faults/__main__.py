"""The long run: `python -m tests.faults`. It fails if any job is lost, stuck, doubled or wrong."""

import argparse
import shutil
import statistics
import tempfile
from pathlib import Path

from tests.faults.campaign import Campaign
from tests.faults.cluster import Cluster

LONGEST_RESUME_SECONDS = 15
DISK_MEGABYTES = 1500

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--jobs", type=int, default=200)
parser.add_argument("--faults", type=int, default=50)
parser.add_argument("--workers", type=int, default=3)
parser.add_argument("--seed", type=int, default=0)
options = parser.parse_args()

folder = Path(tempfile.mkdtemp(prefix="rnmf-faults-"))
print(f"Logs are in {folder}, which is kept if the run fails.", flush=True)
# Leases and the cap on failures keep their defaults. Checkpoints are frequent, as jobs are short.
with Cluster(folder, options.workers, DISK_MEGABYTES, checkpoint_seconds=0.3) as cluster:
    campaign = Campaign(cluster, options.seed)
    campaign.poison()
    findings = campaign.run(options.jobs, options.faults, lambda line: print(line, flush=True))
    totals = "SELECT count(DISTINCT project), sum(attempt), sum(failures) FROM jobs"
    ((projects, attempts, failures),) = cluster.sql(totals)

resumed = findings.seconds_to_resume or [0]
print(f"{len(findings.jobs)} jobs of {projects} projects, ", end="")
print(f"{attempts} attempts, {failures} counted failures")
print(f"{findings.faults.total()} faults, after a job that always killed its worker:")
print(*(f"{count:4} {name}" for name, count in sorted(findings.faults.items())), sep="\n")
print(f"From a kill to work resuming: median {statistics.median(resumed):.1f} s, ", end="")
print(f"longest {max(resumed):.1f} s")
print(*findings.wrong or ["Every job ended once, with the bits of an undisturbed run."], sep="\n")
if findings.wrong or max(resumed) > LONGEST_RESUME_SECONDS:
    raise SystemExit(1)
shutil.rmtree(folder)
