# How often should BYOL's depth channel be set to 0 in training?
# This is an ablation from the depth study; see docs/studies.md.
name: dropout_grid
method: grid
metric: {name: knn_top1}
early_terminate: null
parameters:
  depth.dropout: {values: [0, 0.2, 0.5, 0.8]}
recipe: depth-study-imagenette
config:
  ssl: {method: byol}
  depth: {channel: true}
  eval: {protocol: paper, finalists: all, seeds: 0, corruptions: all, probe: sgd}
baseline: {depth.channel: false}
published:
  source: the depth study
  recipe: depth-study-imagenette
  settings: {eval.protocol: paper}
  images: [9469, 3925]
  columns: [top1, imagenet_c, imagenet_3dcc]
  rows:
    - {name: No depth, figures: [85.27, 84.13, 83.68]}
    - {name: p = 0, where: {depth.channel: true, depth.dropout: 0}, figures: [84.38, 72.64, 73.68]}
    - name: p = 0.2
      where: {depth.channel: true, depth.dropout: 0.2}
      figures: [89.05, 85.93, 85.33]
    - name: p = 0.5
      where: {depth.channel: true, depth.dropout: 0.5}
      figures: [88.03, 87.00, 86.68]
    - name: p = 0.8
      where: {depth.channel: true, depth.dropout: 0.8}
      figures: [86.57, 85.38, 85.60]
    - name: p = 0.5 and tested with no depth
      where: {depth.channel: true, depth.dropout: 0.5}
      without_depth: true
      figures: [86.80, 84.95, 85.21]
