# How often should BYOL's depth channel be set to 0 in training? The best trial is compared with
# an encoder that has no depth channel.
name: dropout
method: bayes
metric: {name: knn_top1}
run_cap: 24
early_terminate: {type: hyperband, min_iter: 100, eta: 3}
parameters:
  depth.dropout: {min: 0.0, max: 0.8}
recipe: imagenette
config:
  ssl: {method: byol}
  depth: {channel: true}
  eval: {seeds: 3, corruptions: all, probe: sgd}
baseline: {depth.channel: false}
