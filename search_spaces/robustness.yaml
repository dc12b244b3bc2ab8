# Which depth dropout and augmentations make BYOL most robust, and at what cost in clean accuracy?
# The encoder with no depth channel is searched with as many trials, and its best is the baseline.
name: robustness
method: bayes
metric: [{name: robust_knn_top1}, {name: knn_top1}]
run_cap: 48
early_terminate: {type: hyperband, min_iter: 100, eta: 3}
parameters:
  depth.channel: {values: [true, false]}
  depth.dropout: {min: 0.0, max: 0.8}
  augment.blur_prob: {min: 0.0, max: 1.0}
  augment.extra: {values: [none, cutout, mixup]}
recipe: imagenette
config:
  ssl: {method: byol}
  eval: {compare_by: [depth.channel], seeds: 3, corruptions: all, probe: sgd}
baseline: {depth.channel: false}
