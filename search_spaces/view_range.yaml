# How far should the camera move for BYOL's 3D views?
# This is an ablation from the depth study; see docs/studies.md.
# To use AdaMPI as the study did, add: --set views.synthesizer=adampi --set views.checkpoint=FILE
name: view_range
method: grid
metric: {name: knn_top1}
early_terminate: null
parameters:
  views.xy: {values: [0.1, 0.4, 0.5, 0.8, 1.0]}
recipe: imagenette
config:
  ssl: {method: byol}
  views: {mode: cached}
  eval: {protocol: paper, finalists: all, seeds: 0, corruptions: all, probe: sgd}
