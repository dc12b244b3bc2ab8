# Can 3D views take the place of BYOL's colour augmentations and blur?
# This is an ablation from the depth study; see docs/studies.md.
# To use AdaMPI as the study did, add: --set views.synthesizer=adampi --set views.checkpoint=FILE
name: view_augmentation
method: grid
metric: {name: knn_top1}
early_terminate: null
parameters:
  views.base_prob: {values: [0, 1]}
recipe: depth-study-imagenette
config:
  ssl: {method: byol}
  views: {mode: cached, xy: 0.5}
  eval: {protocol: paper, finalists: all, seeds: 0, corruptions: all, probe: sgd}
baseline: {views.mode: none}
published:
  source: the depth study
  recipe: depth-study-imagenette
  settings: {eval.protocol: paper, views.xy: 0.5, views.synthesizer: adampi}
  images: [9469, 3925]
  columns: [top1, imagenet_c, imagenet_3dcc]
  rows:
    - {name: No 3D views, figures: [85.27, 84.13, 83.68]}
    - {name: q = 0, where: {views.mode: cached, views.base_prob: 0}, figures: [83.54, 68.69, 72.26]}
    - {name: q = 1, where: {views.mode: cached, views.base_prob: 1}, figures: [88.08, 85.07, 85.33]}
