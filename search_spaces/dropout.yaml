# How often should BYOL's depth channel be set to 0 in training? The best trial is compared with
# an encoder that has no depth channel. It has the depth study's strong blur; see docs/studies.md.
# For the usual, weaker one, add: --set augment.blur_strength=weak
name: dropout
method: bayes
metric: {name: knn_top1}
run_cap: 24
early_terminate: {type: hyperband, min_iter: 100, eta: 3}
parameters:
  depth.dropout: {min: 0.0, max: 0.8}
recipe: depth-study-imagenette
config:
  ssl: {method: byol}
  depth: {channel: true}
  eval: {seeds: 3, corruptions: all, probe: sgd}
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
