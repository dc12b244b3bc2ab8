# Searches depth dropout, the 3D views' range, augmentation and batch size together. Each label
# fraction is searched with depth, with 3D views, with both and with neither, in as many trials, and
# the best with neither is its baseline. MoCo v2 is the only built-in method that can use labels.
name: full
method: bayes
metric: {name: knn_top1}
run_cap: 180
early_terminate: {type: hyperband, min_iter: 100, eta: 3}
parameters:
  ssl.label_fraction: {values: [0, 0.5, 1]}
  depth.channel: {values: [true, false]}
  views.mode: {values: [online, none]}
  depth.dropout: {min: 0.0, max: 0.8}
  views.xy: {min: 0.0, max: 1.0}
  augment.extra: {values: [none, random_erasing, cutout, cutmix, mixup]}
  train.batch_size: {values: [64, 128, 256, 512]}
recipe: imagenette
config:
  ssl: {method: moco}
  eval:
    compare_by: [ssl.label_fraction, depth.channel, views.mode]
    finalists: 1
    seeds: 3
    corruptions: all
    probe: sgd
baseline: {depth.channel: false, views.mode: none}
