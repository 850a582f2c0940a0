import json

import pytest

from manyarms.cli.main import main


@pytest.fixture
def log(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = [
        f"{day}.03.2026;{arm};2000;{hits}" for day in range(1, 9) for arm, hits in [("no", 60), ("<b>", 90)]
    ]
    (tmp_path / "log.csv").write_text("\n".join(["Datum;Variant;Visits;Orders", *rows]))
    return [
        "analyze",
        "log.csv",
        "--arm",
        "variant",
        "--reward",
        "orders",
        "--count",
        "visits",
        "--period",
        "datum",
    ]


def test_it_prints_a_summary_and_writes_a_report_in_which_names_stay_text(log, tmp_path, capsys):
    main(log)
    assert "<b> wins: it beats no by 50.0%" in capsys.readouterr().out
    page = (tmp_path / "out/analysis.html").read_text()
    assert "&lt;b&gt; wins" in page
    assert "Share of trials" in page


def test_json_is_all_that_it_prints(log, tmp_path, capsys):
    main([*log, "--json", "--probability", "0.5"])
    assert json.loads(capsys.readouterr().out)["winner"] == "<b>"
    assert not (tmp_path / "out").exists()


def test_bad_input_exits_with_one_message(log, capsys):
    with pytest.raises(SystemExit, match="2"):
        main([*log, "--metric", "order"])
    assert capsys.readouterr().err == "manyarms: log.csv has no column 'order'; did you mean 'Orders'?\n"
