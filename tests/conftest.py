import os
import shutil
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

# Compiled code checks no bounds unless told to. This has to be set before numba is imported.
os.environ["NUMBA_BOUNDSCHECK"] = "1"

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=40, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def public_data():
    """The folder of public data sets, which are not part of the project."""
    from benchmarks.data import DATA

    if not DATA.is_dir():
        pytest.skip(f"needs the public data sets; set MANYARMS_DATA to their folder (tried {DATA})")
    return DATA


@pytest.fixture(scope="session")
def project():
    return Path(__file__).parents[1]


@pytest.fixture
def service(tmp_path):
    from tests.service import Service

    running = Service(tmp_path / "store.db")
    yield running
    running.connection.close()


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """One real server with two workers. Each test makes its own experiment in it."""
    from benchmarks.servers import Server

    options = ("--workers", "2", "--allow-origin", "https://Shop.example.com/", "--browser-rate", "20")
    with Server(tmp_path_factory.mktemp("server"), *options) as running:
        yield running


@pytest.fixture
def define(server, request):
    """Creates or changes the test's experiment in the shared server, and gives its id."""
    from tests.service import experiment

    def put(*arguments, **serving):
        name = request.node.name
        given = experiment(name, *arguments, **{"update_every": "50ms"} | serving)
        server.http.put(f"/v1/experiments/{name}", json=given).raise_for_status()
        return name

    return put


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    path = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    if path is None:
        pytest.skip("needs Chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if report.skipped and os.environ.get("CI") and not hasattr(report, "wasxfail"):
        report.outcome, report.longrepr = "failed", f"a skip is a failure in CI: {report.longrepr[2]}"
    return report
