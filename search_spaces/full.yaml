# Searches depth, 3D views, augmentation and batch size together, with a winner for each label
# fraction. It uses MoCo v2, the only built-in method that can train with labels.
name: full
method: bayes
metric: {name: knn_top1}
run_cap: 90
early_terminate: {type: hyperband, min_iter: 100, eta: 3}
parameters:
  depth.dropout: {min: 0.0, max: 0.8}
  views.xy: {min: 0.0, max: 1.0}
  augment.extra: {values: [none, random_erasing, cutout, cutmix, mixup]}
  train.batch_size: {values: [64, 128, 256, 512]}
  ssl.label_fraction: {values: [0, 0.5, 1]}
recipe: imagenette
config:
  ssl: {method: moco}
  depth: {channel: true}
  views: {mode: online}
  eval: {finalists: 1, seeds: 3, corruptions: all, probe: sgd}
baseline: {depth.channel: false, views.mode: none}
