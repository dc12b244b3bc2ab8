# Does it matter which network makes the 3D views?
# This is an ablation from the depth study; see docs/studies.md.
# As it stands it tries `layered`, which needs no weights. For the study's two, add:
#   --set views.synthesizer=mine --set views.checkpoint=MINE/checkpoint.pth
#   --set 'baseline={views.synthesizer: adampi, views.checkpoint: adampi_64p.pth}'
name: view_synthesizer
method: grid
metric: {name: knn_top1}
early_terminate: null
recipe: depth-study-imagenette
config:
  ssl: {method: byol}
  views: {mode: cached, xy: 0.5}
  eval: {protocol: paper, finalists: all, seeds: 0, corruptions: all, probe: sgd}
baseline: {views.mode: none}
published:
  source: the depth study
  recipe: depth-study-imagenette
  settings: {eval.protocol: paper, views.mode: cached, views.xy: 0.5}
  images: [9469, 3925]
  columns: [top1, imagenet_c, imagenet_3dcc]
  rows:
    - {name: AdaMPI, where: {views.synthesizer: adampi}, figures: [88.08, 85.07, 85.33]}
    - {name: MINE, where: {views.synthesizer: mine}, figures: [87.49, 84.47, 83.93]}
