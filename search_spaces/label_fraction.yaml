# How much do labels help MoCo v2?
# This is a table from the augmentation study; see docs/studies.md.
# To run it on ImageNet-100, add: --data IMAGENET --set data.classes=imagenet100
# For the study's rows with MixUp, add: --set augment.extra=mixup
name: label_fraction
method: grid
metric: {name: linear_top1}
early_terminate: null
parameters:
  ssl.label_fraction: {values: [0, 0.1, 0.3, 0.5, 0.7, 1]}
recipe: augmentation-study
config:
  data: {max_unpacked_gb: 250}  # what does not fit in this is streamed
  ssl: {method: moco}
  eval: {protocol: paper, finalists: all, seeds: 0, probe: sgd}
baseline: {ssl.label_fraction: 0}
published:
  source: the augmentation study
  recipe: augmentation-study
  settings: {eval.protocol: paper, ssl.method: moco}
  images: [126689, 5000]
  columns: [top1]
  rows:
    - {name: No labels, where: {ssl.label_fraction: 0}, figures: [81.65]}
    - {name: 10% of the labels, where: {ssl.label_fraction: 0.1}, figures: [82.26]}
    - {name: 30% of the labels, where: {ssl.label_fraction: 0.3}, figures: [82.55]}
    - {name: 50% of the labels, where: {ssl.label_fraction: 0.5}, figures: [83.21]}
    - {name: 70% of the labels, where: {ssl.label_fraction: 0.7}, figures: [83.75]}
    - {name: 100% of the labels, where: {ssl.label_fraction: 1}, figures: [84.93]}
    - name: No labels + MixUp
      where: {ssl.label_fraction: 0, augment.extra: mixup}
      figures: [84.08]
    - name: 50% of the labels + MixUp
      where: {ssl.label_fraction: 0.5, augment.extra: mixup}
      figures: [85.59]
    - name: 100% of the labels + MixUp
      where: {ssl.label_fraction: 1, augment.extra: mixup}
      figures: [87.86]
