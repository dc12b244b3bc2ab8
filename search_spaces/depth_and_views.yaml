# Which helps most: a depth channel, 3D views, both or neither?
# This is the depth study's Imagenette table, which did not try both; see docs/studies.md.
# To use AdaMPI as the study did, add: --set views.synthesizer=adampi --set views.checkpoint=FILE
name: depth_and_views
method: grid
metric: {name: knn_top1}
early_terminate: null
parameters:
  ssl.method: {values: [byol, simsiam]}
  depth.channel: {values: [false, true]}
  views.mode: {values: [none, cached]}
recipe: depth-study-imagenette
config:
  eval: {protocol: paper, finalists: all, seeds: 0, corruptions: all, probe: sgd}
baseline: {depth.channel: false, views.mode: none}
published:
  source: the depth study
  recipe: depth-study-imagenette
  settings: {eval.protocol: paper, views.synthesizer: adampi}
  images: [9469, 3925]
  columns: [knn_top1, top1, imagenet_c, imagenet_3dcc]
  rows:
    - {name: BYOL, figures: [85.71, 85.27, 84.13, 83.68]}
    - {name: BYOL + depth, where: {depth.channel: true}, figures: [88.56, 88.03, 87.00, 86.68]}
    - {name: BYOL + 3D views, where: {views.mode: cached}, figures: [87.01, 87.42, 85.75, 85.86]}
    - {name: SimSiam, where: {ssl.method: simsiam}, figures: [85.10, 85.76, 84.08, 84.16]}
    - name: SimSiam + depth
      where: {ssl.method: simsiam, depth.channel: true}
      figures: [86.52, 87.41, 85.13, 85.08]
    - name: SimSiam + 3D views
      where: {ssl.method: simsiam, views.mode: cached}
      figures: [85.94, 87.62, 83.87, 84.37]
