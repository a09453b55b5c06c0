from rnmf.client.progress import ProgressBar


def test_a_log_gets_a_line_for_each_stage_and_the_last_step(capsys):
    with ProgressBar(visible=True) as bar:
        for _ in range(3):
            bar.show("queued")
        for step in range(1, 50):
            bar.show("fit", step, 200)
        bar.show("fit", 50, 200, last=True)
    out, err = capsys.readouterr()
    assert out == ""
    assert err.splitlines() == [
        "Waiting for a worker",
        "Fitting: step 1 of at most 200",
        "Fitting: step 50 of at most 200",
    ]


def test_by_default_only_a_terminal_gets_a_bar(capsys, monkeypatch):
    def shown():
        with ProgressBar() as bar:
            bar.show("fit", 100, 200)
        return capsys.readouterr().err

    assert shown() == ""
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("TERM", "xterm")
    assert "━" in shown()
