# Which method gives the best encoder, and does depth help it?
# The depth study's main table on Imagenette, which has the first three methods.
name: methods
method: grid
metric: {name: knn_top1}
early_terminate: null
parameters:
  ssl.method: {values: [byol, simsiam, swav, moco]}
  depth.channel: {values: [false, true]}
recipe: imagenette
config:
  eval: {protocol: paper, finalists: all, seeds: 0, corruptions: all}
