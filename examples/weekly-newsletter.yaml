# A newsletter goes to 10,000 readers each week for half a year, and learns between issues.
# One format is dropped after issue 12, and two more are tried along the way.
experiments:
  - id: newsletter-format
    arms:
      - {name: digest, p: 0.030}
      - {name: long-read, p: 0.034, retires: 120000}
      - {name: three-links, p: 0.026}
      - {name: interview, p: 0.040, arrives: 80000}
      - {name: quiz, p: 0.028, arrives: 160000}
    world:
      trend: {0: 1, 260000: 0.8} # Readers slowly tire of every format.
      smooth: true
    algorithms: [auto, thompson, {id: ab-test, commit-after: 40000}]
    config:
      simulation: {runs: 200, trials: 260000, update-steps: 10000, visitors-per-day: 1429, seed: 1}
      report: {ci-scaling-factor: 0.1}
