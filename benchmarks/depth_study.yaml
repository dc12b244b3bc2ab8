# Does a depth channel help BYOL? Small enough for two cores; docs/measurements.md has the result.
config:
  data: {image_size: 48, crop_size: 32}
  depth: {channel: true, dropout: 0.5}
  train: {epochs: 20, batch_size: 64}
  ssl: {options: {hidden_dim: 1024}}
  eval: {every: 5, seeds: 3, probe_epochs: 20, corruptions: all, severities: [1, 3, 5], corrupted_images: 100}
baseline: {depth.channel: false}
