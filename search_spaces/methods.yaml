# Which method gives the best encoder, and does depth help it?
# These are the depth rows of the depth study's Imagenette table, with MoCo added; see docs/studies.md.
name: methods
method: grid
metric: {name: knn_top1}
early_terminate: null
parameters:
  ssl.method: {values: [byol, simsiam, swav, moco]}
  depth.channel: {values: [false, true]}
recipe: depth-study-imagenette
config:
  eval: {protocol: paper, finalists: all, seeds: 0, corruptions: all, probe: sgd}
baseline: {depth.channel: false}
published:
  source: the depth study
  recipe: depth-study-imagenette
  settings: {eval.protocol: paper}
  images: [9469, 3925]
  columns: [knn_top1, top1, imagenet_c, imagenet_3dcc]
  rows:
    - {name: BYOL, figures: [85.71, 85.27, 84.13, 83.68]}
    - {name: BYOL + depth, where: {depth.channel: true}, figures: [88.56, 88.03, 87.00, 86.68]}
    - {name: SimSiam, where: {ssl.method: simsiam}, figures: [85.10, 85.76, 84.08, 84.16]}
    - name: SimSiam + depth
      where: {ssl.method: simsiam, depth.channel: true}
      figures: [86.52, 87.41, 85.13, 85.08]
    - {name: SwAV, where: {ssl.method: swav}, figures: [89.63, 91.08, 75.31, 82.05]}
    - name: SwAV + depth
      where: {ssl.method: swav, depth.channel: true}
      figures: [89.20, 90.85, 83.80, 85.02]
