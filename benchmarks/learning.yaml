# Our side of the learning check. benchmarks/lightly_byol.py has the same settings.
config:
  data: {crop_size: 64}
  train: {epochs: 40, batch_size: 128}
  eval: {every: 2, protocol: paper}
