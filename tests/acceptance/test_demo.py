import os
import signal

import pytest

from tests.commands import Command
from tests.servers import wait_until


@pytest.fixture
def demo(tmp_path):
    """A demo in a shell whose settings would break it or send it elsewhere."""
    (scratch := tmp_path / "scratch").mkdir()
    environment = {
        "TMPDIR": scratch,
        "RNMF_DATA_DIR": scratch / "data",
        "RNMF_DATABASE_URL": f"sqlite:///{scratch}/cluster.db",
        "RNMF_REDIS_URL": f"unix://{scratch}/redis",
        "RNMF_URL": "nowhere",
        "RNMF_MAX_UPLOAD_BYTES": 1,
    }
    with Command(["demo", "--out", tmp_path / "out"], environment, tmp_path / "printed") as demo:
        yield demo
        assert demo.members() == []
    assert list(scratch.iterdir()) == []


def test_the_demo_tells_both_stories_and_leaves_only_its_reports(demo, tmp_path):
    status = demo.process.wait(240)
    printed = (tmp_path / "printed").read_text()
    assert status == 0, printed
    auckland, shop = printed.split("(simulated data)")
    for told in ("CC BY 4.0", "98,687,644", "Fitting", "Weekday mornings", "Queen Street"):
        assert told in auckland
    assert shop.index("M0001") < shop.index("107 Quay Street") < shop.index("Sun 7 Jan 2024")
    assert "6 segments in 150 members" in shop
    assert "CC BY 4.0" in (tmp_path / "out/auckland.html").read_text()
    assert "simulated" in (tmp_path / "out/simulated-shop.html").read_text()


def test_ctrl_c_stops_everything_that_the_demo_started(demo, tmp_path):
    wait_until(lambda: len(demo.members()) >= 3)
    os.killpg(demo.process.pid, signal.SIGINT)
    assert demo.process.wait(60) == 130
    assert "Traceback" not in (tmp_path / "printed").read_text()
