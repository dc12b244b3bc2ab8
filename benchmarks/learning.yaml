# Our side of the learning check. benchmarks/lightly_peer.py has the same settings.
config:
  data: {crop_size: 64}
  train: {epochs: 10, batch_size: 128}
  eval: {every: 2, protocol: paper}
