"""How well the methods do on scenes: benchmarks, the networks' thresholds, and the planner."""
