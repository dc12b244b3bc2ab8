# How much do labels help MoCo v2?
# This is a table from the augmentation study; see docs/studies.md.
# To run it on ImageNet-100, add: --data IMAGENET --set data.classes=imagenet100
# For the study's rows with MixUp, add: --set augment.extra=mixup
name: label_fraction
method: grid
metric: {name: knn_top1}
early_terminate: null
parameters:
  ssl.label_fraction: {values: [0, 0.1, 0.3, 0.5, 0.7, 1]}
recipe: moco-imagenet
config:
  ssl: {method: moco}
  eval: {protocol: paper, finalists: all, seeds: 0, probe: sgd}
