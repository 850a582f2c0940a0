"""`manyarms learn`."""

from pathlib import Path

from manyarms.cli.logs import LogOptions, read_algorithm, refuse_overwriting, report_path, show
from manyarms.cli.output import AsJson


def learn(
    log: str,
    *,
    save: Path | None = None,
    algorithm: str = "auto",
    baseline: str | None = None,
    held_out: float = 0.3,
    refit: bool = False,
    options: LogOptions = LogOptions(),  # noqa: B008 (frozen)
    out: Path | None = None,
    as_json: AsJson = False,
) -> None:
    """Fit a policy to an old log, score it on rows that it did not see, and save it as a warm start.

    Parameters
    ----------
    log
        A table with a row per trial, the service's export, or a Vowpal Wabbit log.
    save
        The file for the fitted bandit.
    algorithm
        The algorithm to fit, such as auto or linucb:alpha=0.
    baseline
        The arm to beat. By default, the one that did best on the rows that were learned.
    held_out
        The share of rows kept for scoring.
    refit
        Learn the held-out rows too, after scoring and before saving.
    out
        The report's file, or a folder for it. By default out/learning.html, and none with --json.
    """
    import manyarms as ma

    report = report_path(out, "learning.html", log)
    if save is not None:
        refuse_overwriting(save, "--save", log, report)
    learned = ma.learn(
        log,
        read_algorithm(algorithm),
        baseline=None if baseline is None else ma.Always(baseline),
        held_out=held_out,
        refit=refit,
        **options.arguments(),
    )
    if save is not None:
        learned.save(save)
    show(learned, report, out is not None, as_json)
    if not as_json:
        print(
            f"Bandit: {save.resolve()}" if save else "Nothing was saved; give --save FILE to keep the bandit."
        )
