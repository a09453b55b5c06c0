"""The `demo` command."""

import os
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated

import typer

from rnmf.core.errors import RnmfError
from rnmf_service.cli.terminal import note, say

if TYPE_CHECKING:
    from rnmf.client import Client
    from rnmf.views import JobView

commands = typer.Typer()

INTERRUPTED = 130
LOG_LINES = 20
LEVEL = 0.9


@commands.command()
def demo(
    out: Annotated[Path, typer.Option(help="The folder for the reports.")] = Path("rnmf-demo"),
) -> None:
    """Send the bundled data through the API, the queue, a worker and the database."""
    from rnmf.client import Client
    from rnmf_service.processes import until_terminated
    from rnmf_service.server.stack import embedded_settings, running_stack

    for name in [name for name in os.environ if name.upper().startswith("RNMF_")]:
        del os.environ[name]
    out.mkdir(parents=True, exist_ok=True)
    say("Starting the API and a worker in a throw-away folder.")
    say("The first start compiles the kernels, which can take a minute.")
    with until_terminated(), TemporaryDirectory(prefix="rnmf-demo-") as folder:
        log_file = Path(folder, "log")
        settings = embedded_settings(Path(folder), log_level="WARNING")
        try:
            with (
                log_file.open("wb") as log,
                running_stack(settings, log=log) as stack,
                Client(stack.url, stack.key) as client,
            ):
                models = {"auckland": _fit_pedestrians(client), "simulated-shop": _fit_shop(client)}
                _look_ahead(client, models["auckland"], Path(folder))
                reports = [
                    client.models.download_report(id, out / f"{name}.html")
                    for name, id in models.items()
                ]
        except RnmfError:
            for line in log_file.read_text().splitlines()[-LOG_LINES:]:
                note(line)
            raise
        say()
        say("Everything that the demo started has stopped. Open the reports:", bold=True)
        for report in reports:
            say(f"  {report.absolute()}")
        say("For your own data, see `rnmf fit --help`.")
        return
    note("Interrupted. Everything that the demo started has stopped.")
    raise typer.Exit(INTERRUPTED)


def _fit_pedestrians(client: "Client") -> str:
    from rnmf.samples import AUCKLAND, AUCKLAND_CREDIT, AUCKLAND_TITLE
    from rnmf_service.cli.summary import describe_reading

    say()
    say("1. When and where do people walk in central Auckland?", bold=True)
    say(AUCKLAND_CREDIT)
    say("Regions are sensors, rows are hours of the day and columns are days.")
    fields = {"region": "sensor", "time": "time", "value": "count", "slot": "1h"}
    counts = client.datasets.upload(AUCKLAND / "counts.parquet", holidays="NZ-AUK", **fields)
    describe_reading(dict(counts.shape), counts.report, say)
    streets = client.graphs.upload(AUCKLAND / "edges.csv", geometry=AUCKLAND / "sensors.csv")
    job = client.jobs.submit(counts, streets, rank=4, name=AUCKLAND_TITLE)
    return _watch_job(client, job)


def _fit_shop(client: "Client") -> str:
    from rnmf.simulation import simulate_till
    from rnmf_service.cli.summary import describe_reading
    from rnmf_service.cli.tables import print_offers

    say("2. What should a shop offer its card holders? (simulated data)", bold=True)
    say("These till lines are simulated. Rows are card holders and columns are items.")
    say("Nine shoppers in ten show no card; `mixed` also learns from their groups' totals.")
    fields = {"row": "member", "column": "item", "group": "group", "time": "date"}
    till = client.datasets.upload(simulate_till(seed=0), **fields)
    describe_reading(dict(till.shape), till.report, say)
    job = client.jobs.submit(till, method="mixed", name="A simulated shop")
    model = _watch_job(client, job)
    say("What to offer two simulated members, leaving out what they bought", bold=True)
    print_offers([dict(offer) for offer in client.models.recommend(model, ["M0001", "M0002"], 3)])
    return model


def _look_ahead(client: "Client", model: str, folder: Path) -> None:
    from rnmf_service.cli.models import ServerModel
    from rnmf_service.cli.tables import print_alerts, print_forecast

    stored = ServerModel(client, model, folder)
    say()
    say("3. Back in Auckland: what needs a look, and what comes next?", bold=True)
    say("The worst alerts, among surges, dips, dead sensors and lasting shifts:")
    print_alerts(stored.alerts(None, {"top": 5}))
    say()
    say("The people that all sensors will count in the week after the data ends:")
    print_forecast(stored.forecast(None, {"days": 7, "by": "total", "level": LEVEL}), LEVEL)


def _watch_job(client: "Client", job: "JobView") -> str:
    """Follow a job, tell what it found and give its model's id."""
    from rnmf_service.cli.summary import describe_model

    say(f"Submitted {job.id}.")
    model = client.jobs.wait(job, progress=True).model
    assert model
    describe_model(client.models.load(model, data=False))
    return model
