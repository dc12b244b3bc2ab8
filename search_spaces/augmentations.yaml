# Which extra augmentation helps MoCo v2 most?
# This is a table from the augmentation study; see docs/studies.md.
# To run it on ImageNet-100, add: --data IMAGENET --set data.classes=imagenet100
name: augmentations
method: grid
metric: {name: linear_top1}
early_terminate: null
parameters:
  augment.extra: {values: [none, random_erasing, cutout, cutmix, mixup]}
recipe: augmentation-study
config:
  data: {max_unpacked_gb: 250}  # what does not fit in this is streamed
  ssl: {method: moco}
  eval: {protocol: paper, finalists: all, seeds: 0, probe: sgd}
baseline: {augment.extra: none}
published:
  source: the augmentation study
  recipe: augmentation-study
  settings: {eval.protocol: paper, ssl.method: moco}
  images: [126689, 5000]
  columns: [top1, invariance, diversity]
  rows:
    - {name: MoCo v2, figures: [81.65, 0.72, 0.23]}
    - {name: Random Erasing, where: {augment.extra: random_erasing}, figures: [81.04, 0.59, 0.42]}
    - {name: CutOut, where: {augment.extra: cutout}, figures: [82.64, 0.67, 0.36]}
    - {name: CutMix, where: {augment.extra: cutmix}, figures: [83.51, 0.61, 0.53]}
    - {name: MixUp, where: {augment.extra: mixup}, figures: [84.08, 0.69, 0.45]}
