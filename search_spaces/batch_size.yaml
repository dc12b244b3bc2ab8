# Which batch size suits MoCo v2 with MixUp?
# This is a table from the augmentation study; see docs/studies.md.
# To run it on ImageNet-100, add: --data IMAGENET --set data.classes=imagenet100
name: batch_size
method: grid
metric: {name: knn_top1}
early_terminate: null
parameters:
  train.batch_size: {values: [32, 64, 128, 256, 512, 1024]}
recipe: moco-imagenet
config:
  ssl: {method: moco}
  augment: {extra: mixup}
  eval: {protocol: paper, finalists: all, seeds: 0, probe: sgd}
