# Every point is trained in full once, and searches are then replayed on those curves.
method: grid
recipe: demo
parameters:
  train.lr: {values: [0.1, 0.5, 2.0, 8.0]}
  ssl.options.momentum: {values: [0.5, 0.9, 0.99]}
  augment.crop_min_area: {values: [0.08, 0.3, 0.7]}
config:
  data: {source: scenes, limit: 512, image_size: 40, crop_size: 16}
  train: {epochs: 12}
  eval: {every: 2, finalists: 0}
