import html
import json
import os
import pty
import signal
import subprocess
import sys

import numpy as np
import pytest

from manyarms.cli.main import main
from tests import own_parts

SMALL = (
    "id: demo\narms: [{name: a, p: 0.1}, {name: b, p: 0.2}]\nconfig: {simulation: {runs: 3, trials: 200}}\n"
)
COMMAND = [sys.executable, "-m", "manyarms"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def run(capsys):
    def run(*arguments):
        main([str(argument) for argument in arguments])
        return capsys.readouterr().out

    return run


def test_init_then_simulate(run, folder):
    assert "manyarms simulate experiment.yaml" in run("init")
    assert (
        "properties" in json.loads((folder / "manyarms.schema.json").read_text()) == json.loads(run("schema"))
    )
    file = folder / "experiment.yaml"
    file.write_text(file.read_text().replace("runs: 200", "runs: 4"))
    assert str(folder / "out" / "report.html") in run("simulate", file)
    assert sorted(path.name for path in (folder / "out").iterdir()) == ["report.html", "results.npz"]
    with pytest.raises(SystemExit, match="2"):
        run("init")
    assert "runs: 4" in file.read_text()


@pytest.mark.parametrize(
    "name", ["egreedy-basics", "older-key-names", "omelette-or-pancakes", "softmax-basics", "ucb1-basics"]
)
def test_boe_files_run_unchanged(run, folder, public_data, name):
    (experiment,) = json.loads(run("simulate", public_data / "boe" / f"{name}.yaml", "--json"))["experiments"]
    assert experiment["id"] in (folder / "out" / "report.html").read_text()
    for result in experiment["results"]:
        assert result["reward"]["low"] < result["reward"]["mean"] < result["reward"]["high"]
        assert sum(result["shares"].values()) == pytest.approx(1)


def test_awkward_names_stay_text_in_every_output(run, folder):
    names = ["no", "on", "007", "<b>", "=1+1", "Überschrift"]
    arms = "".join(f"  - {{name: {name}, p: 0.1}}\n" for name in names)
    (folder / "e.yaml").write_text(f"id: x\narms:\n{arms}config: {{simulation: {{trials: 99}}}}", "utf-8")
    result = json.loads(run("simulate", "e.yaml", "--json"))["experiments"][0]["results"][0]
    assert list(result["shares"]) == names
    with np.load("out/results.npz") as arrays:
        assert arrays["0/arms"].tolist() == names
    page = (folder / "out" / "report.html").read_text("utf-8")
    assert all(f">{html.escape(name)}<" in page for name in names)


def test_a_plugin_supplies_an_algorithm_and_a_world(folder):
    (folder / "e.yaml").write_text(
        "id: x\narms: [first, second]\nalgorithm: {id: plain-greedy, epsilon: 0}\n"
        "world: {id: swap, at: 1000}\nconfig: {simulation: {runs: 2, trials: 100}}"
    )
    command = [*COMMAND, "simulate", "e.yaml", "--plugin", own_parts.__file__, "--json"]
    result = json.loads(subprocess.check_output(command))["experiments"][0]["results"][0]
    assert (result["algorithm"], result["shares"]) == ("plain-greedy", {"first": 0.99, "second": 0.01})


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["wrong.yaml"], "wrong.yaml, line 2: p: "),
        (["missing.yaml"], "cannot read missing.yaml"),
        (["e.yaml", "--jobs", "0"], "jobs should be"),
        (["e.yaml", "--jobs", "many"], "--jobs"),
        (["e.yaml", "--seed=-1"], "seed should be"),
        (["e.yaml", "--out", "e.yaml"], "cannot write to e.yaml"),
        (["e.yaml", "--plugin", "missing.py"], "cannot read missing.py"),
        (["e.yaml", "--otu", "x"], "--otu"),
    ],
)
def test_bad_input_exits_2_with_one_message_and_no_output(folder, capsys, arguments, cause):
    (folder / "e.yaml").write_text(SMALL)
    (folder / "wrong.yaml").write_text(SMALL.replace("0.1", "10"))
    with pytest.raises(SystemExit, match="2"):
        main(["simulate", *arguments])
    out, errors = capsys.readouterr()
    assert (out, errors.count("\n")) == ("", 1)
    assert cause in errors
    assert not (folder / "out").exists()


def test_a_failed_write_leaves_the_earlier_results(run, folder):
    (folder / "e.yaml").write_text(SMALL)
    (folder / "out" / "report.html").mkdir(parents=True)
    (folder / "out" / "results.npz").write_text("earlier")
    with pytest.raises(SystemExit, match="2"):
        run("simulate", "e.yaml")
    assert (folder / "out" / "results.npz").read_text() == "earlier"
    assert len(list((folder / "out").iterdir())) == 2


@pytest.mark.parametrize("moment", ["Compiling", "%"])
def test_ctrl_c_on_a_terminal_stops_cleanly(folder, moment):
    (folder / "e.yaml").write_text(SMALL.replace("200", "1e10") + "algorithm: uniform")
    environment = os.environ | {"TERM": "xterm"}
    if moment == "Compiling":
        environment["MANYARMS_CACHE"] = str(folder / "cache")
    terminal, child_end = pty.openpty()
    process = subprocess.Popen(
        [*COMMAND, "simulate", "e.yaml"],
        stderr=child_end,
        env=environment,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    os.close(child_end)
    shown = b""
    try:
        while moment.encode() not in shown:
            shown += os.read(terminal, 4096)
        process.send_signal(signal.SIGINT)
        while b"manyarms: interrupted" not in shown:
            shown += os.read(terminal, 4096)
        assert process.wait(60) == 130
    finally:
        process.kill()
        os.close(terminal)
    assert b"Traceback" not in shown
    assert shown.rfind(b"\x1b[?25h") > shown.rfind(b"\x1b[?25l"), "the cursor should be visible again"
    assert not (folder / "out").exists()


def test_help_loads_nothing_heavy():
    errors = subprocess.run([sys.executable, "-X", "importtime", *COMMAND[1:], "--help"], capture_output=True)
    loaded = {line.rpartition("|")[2].strip() for line in errors.stderr.decode().splitlines()}
    assert b"simulate" in errors.stdout
    assert not loaded & {"numba", "numpy", "pydantic", "scipy", "plotly"}
