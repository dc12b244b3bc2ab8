# Do more views of each image help MoCo v2 with MixUp?
# This is a table from the augmentation study; see docs/studies.md.
# To run it on ImageNet-100, add: --data IMAGENET --set data.classes=imagenet100
name: num_views
method: grid
metric: {name: linear_top1}
early_terminate: null
parameters:
  ssl.num_views: {values: [2, 3, 4]}
recipe: augmentation-study
config:
  data: {max_unpacked_gb: 250}  # what does not fit in this is streamed
  ssl: {method: moco}
  augment: {extra: mixup}
  eval: {protocol: paper, finalists: all, seeds: 0, probe: sgd}
published:
  source: the augmentation study
  recipe: augmentation-study
  settings: {eval.protocol: paper, ssl.method: moco, augment.extra: mixup}
  images: [126689, 5000]
  columns: [top1]
  rows:
    - {name: 2 views, where: {ssl.num_views: 2}, figures: [84.08]}
    - {name: 3 views, where: {ssl.num_views: 3}, figures: [82.37]}
    - {name: 4 views, where: {ssl.num_views: 4}, figures: [81.55]}
