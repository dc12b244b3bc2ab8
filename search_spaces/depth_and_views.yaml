# Which helps most: a depth channel, 3D views, both or neither?
# This is the depth study's main table, which did not try both; see docs/studies.md.
# To use AdaMPI as the study did, add: --set views.synthesizer=adampi --set views.checkpoint=FILE
name: depth_and_views
method: grid
metric: {name: knn_top1}
early_terminate: null
parameters:
  ssl.method: {values: [byol, simsiam]}
  depth.channel: {values: [false, true]}
  views.mode: {values: [none, cached]}
recipe: imagenette
config:
  eval: {protocol: paper, finalists: all, seeds: 0, corruptions: all, probe: sgd}
baseline: {depth.channel: false, views.mode: none}
