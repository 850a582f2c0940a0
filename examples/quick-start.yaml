# Which headline should the front page carry, and what does it cost to find out?
experiments:
  - id: front-page-headline
    arms:
      - {name: plain, p: 0.030}
      - {name: question, p: 0.034}
      - {name: how-to, p: 0.040}
      - {name: numbered-list, p: 0.028}
    algorithms:
      - id: auto
      - id: epsilon-greedy
        configs: [{epsilon: 0.1}]
      - id: ab-test
        configs: [{commit-after: 20000}]
    config:
      simulation: {runs: 500, trials: 50000, update-steps: 100, visitors-per-day: 2500, seed: 1}
      report: {ci-scaling-factor: 0.1}
