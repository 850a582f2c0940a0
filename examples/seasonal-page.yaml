# A shop's banner over twelve weeks. Weekends sell more, and everything sells twice as well once the sale starts.
experiments:
  - id: seasonal-banner
    arms:
      - {name: cosy, p: 0.030}
      - {name: gifts, p: 0.033}
      - {name: countdown, p: 0.027}
      - {name: bestsellers, p: 0.030}
    world:
      trend: {0: 1, 30000: 1, 40000: 2, 300000: 2, 420000: 0.8}
      smooth: true
      seasons: {period: 35000, amplitude: 0.2, peak: 30000}
    algorithms: [auto, thompson, {id: epsilon-greedy, epsilon: 0.1}]
    config:
      simulation: {runs: 100, trials: 420000, update-steps: 1000, visitors-per-day: 5000, seed: 1}
      report: {ci-scaling-factor: 0.1}
