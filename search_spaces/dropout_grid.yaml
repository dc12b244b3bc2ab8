# How often should BYOL's depth channel be set to 0 in training?
# This is an ablation from the depth study; see docs/studies.md.
name: dropout_grid
method: grid
metric: {name: knn_top1}
early_terminate: null
parameters:
  depth.dropout: {values: [0, 0.2, 0.5, 0.8]}
recipe: imagenette
config:
  ssl: {method: byol}
  depth: {channel: true}
  eval: {protocol: paper, finalists: all, seeds: 0, corruptions: all, probe: sgd}
