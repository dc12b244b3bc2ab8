# Which extra augmentation helps MoCo v2 most?
# This is a table from the augmentation study; see docs/studies.md.
# To run it on ImageNet-100, add: --data IMAGENET --set data.classes=imagenet100
name: augmentations
method: grid
metric: {name: knn_top1}
early_terminate: null
parameters:
  augment.extra: {values: [none, random_erasing, cutout, cutmix, mixup]}
recipe: moco-imagenet
config:
  ssl: {method: moco}
  eval: {protocol: paper, finalists: all, seeds: 0, probe: sgd}
