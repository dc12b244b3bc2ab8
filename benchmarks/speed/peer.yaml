# Trials that cost the same, for timing a real sweep.
method: random
parameters:
  train.lr_scale: {min: 0.5, max: 1.0}
config:
  eval: {every: 1, finalists: 0, protocol: paper}
