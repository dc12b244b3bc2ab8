# How far should the camera move for BYOL's 3D views?
# This is an ablation from the depth study; see docs/studies.md.
# To use AdaMPI as the study did, add: --set views.synthesizer=adampi --set views.checkpoint=FILE
name: view_range
method: grid
metric: {name: knn_top1}
early_terminate: null
parameters:
  views.xy: {values: [0.1, 0.4, 0.5, 0.8, 1.0]}
recipe: depth-study-imagenette
config:
  ssl: {method: byol}
  views: {mode: cached}
  eval: {protocol: paper, finalists: all, seeds: 0, corruptions: all, probe: sgd}
baseline: {views.mode: none}
published:
  source: the depth study
  recipe: depth-study-imagenette
  settings: {eval.protocol: paper, views.synthesizer: adampi}
  images: [9469, 3925]
  columns: [top1, imagenet_c, imagenet_3dcc]
  rows:
    - {name: No 3D views, figures: [85.27, 84.13, 83.68]}
    - name: x = y = 0.1
      where: {views.mode: cached, views.xy: 0.1}
      figures: [86.09, 83.33, 83.63]
    - name: x = y = 0.4
      where: {views.mode: cached, views.xy: 0.4}
      figures: [87.87, 84.78, 85.22]
    - name: x = y = 0.5
      where: {views.mode: cached, views.xy: 0.5}
      figures: [88.08, 85.07, 85.33]
    - name: x = y = 0.8
      where: {views.mode: cached, views.xy: 0.8}
      figures: [87.49, 82.47, 84.35]
    - name: x = y = 1.0
      where: {views.mode: cached, views.xy: 1.0}
      figures: [86.34, 80.81, 83.30]
