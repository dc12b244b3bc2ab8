# Which method gives the best encoder, and does depth help it?
# This is the depth study's main table on Imagenette, with MoCo added; see docs/studies.md.
name: methods
method: grid
metric: {name: knn_top1}
early_terminate: null
parameters:
  ssl.method: {values: [byol, simsiam, swav, moco]}
  depth.channel: {values: [false, true]}
recipe: imagenette
config:
  eval: {protocol: paper, finalists: all, seeds: 0, corruptions: all, probe: sgd}
baseline: {depth.channel: false}
