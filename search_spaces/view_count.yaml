# How many 3D views of each image does SimSiam need?
# This is an ablation from the depth study, which gives figures only for none and for 50, and shows
# the rest in a chart; see docs/studies.md.
# To use AdaMPI as the study did, add: --set views.synthesizer=adampi --set views.checkpoint=FILE
name: view_count
method: grid
metric: {name: knn_top1}
early_terminate: null
parameters:
  views.count: {values: [10, 20, 30, 40, 50]}
recipe: depth-study-imagenette
config:
  ssl: {method: simsiam}
  views: {mode: cached}
  eval: {protocol: paper, finalists: all, seeds: 0, probe: sgd}
baseline: {views.mode: none}
published:
  source: the depth study
  recipe: depth-study-imagenette
  settings: {eval.protocol: paper, ssl.method: simsiam, views.synthesizer: adampi}
  images: [9469, 3925]
  columns: [knn_top1, top1]
  rows:
    - {name: No 3D views, figures: [85.10, 85.76]}
    - {name: k = 50, where: {views.mode: cached, views.count: 50}, figures: [85.94, 87.62]}
