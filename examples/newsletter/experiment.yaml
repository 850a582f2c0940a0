# Each `p` is for `manyarms simulate` only.
experiments:
  - id: subject-line
    arms:
      - {name: plain, p: 0.030, value: This week's teas}
      - {name: question, p: 0.040, value: "Green, black or oolong?"}
      - {name: number, p: 0.035, value: Three teas for a cold week}
    config:
      # The window ends before the next issue, which then gives each reader a new trial.
      serving: {reward-window: 6d}
      simulation: {runs: 200, trials: 10000, visitors-per-day: 200}
