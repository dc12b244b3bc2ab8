# How many 3D views of each image does SimSiam need?
# This is an ablation from the depth study; see docs/studies.md.
# To use AdaMPI as the study did, add: --set views.synthesizer=adampi --set views.checkpoint=FILE
name: view_count
method: grid
metric: {name: knn_top1}
early_terminate: null
parameters:
  views.count: {values: [10, 20, 30, 40, 50]}
recipe: imagenette
config:
  ssl: {method: simsiam}
  views: {mode: cached}
  eval: {protocol: paper, finalists: all, seeds: 0, probe: sgd}
