# Do a depth channel and 3D views still help on more images, and larger ones?
# This is the depth study's ImageNet-100 table, which did not try both; see docs/studies.md.
# To run it on ImageNet-100, add: --data IMAGENET --set data.classes=imagenet100
# To use AdaMPI as the study did, add: --set views.synthesizer=adampi --set views.checkpoint=FILE
name: imagenet100
method: grid
metric: {name: knn_top1}
early_terminate: null
parameters:
  ssl.method: {values: [byol, simsiam]}
  depth.channel: {values: [false, true]}
  views.mode: {values: [none, cached]}
recipe: depth-study-imagenet100
config:
  data: {max_unpacked_gb: 250}  # what does not fit in this is streamed
  eval: {protocol: paper, finalists: all, seeds: 0, corruptions: all, probe: sgd}
baseline: {depth.channel: false, views.mode: none}
published:
  source: the depth study
  recipe: depth-study-imagenet100
  settings: {eval.protocol: paper, views.synthesizer: adampi}
  images: [126689, 5000]
  columns: [knn_top1, top1, imagenet_c, imagenet_3dcc]
  rows:
    - {name: BYOL, figures: [74.24, 80.74, 47.15, 53.69]}
    - {name: BYOL + depth, where: {depth.channel: true}, figures: [74.66, 80.24, 50.17, 55.55]}
    - {name: BYOL + 3D views, where: {views.mode: cached}, figures: [73.42, 80.16, 48.15, 54.88]}
    - {name: SimSiam, where: {ssl.method: simsiam}, figures: [67.56, 76.00, 44.39, 50.44]}
    - name: SimSiam + depth
      where: {ssl.method: simsiam, depth.channel: true}
      figures: [70.90, 76.54, 48.30, 52.93]
    - name: SimSiam + 3D views
      where: {ssl.method: simsiam, views.mode: cached}
      figures: [68.08, 76.40, 45.78, 52.17]
