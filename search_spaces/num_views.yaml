# Do more views of each image help MoCo v2 with MixUp?
# This is a table from the augmentation study; see docs/studies.md.
# To run it on ImageNet-100, add: --data IMAGENET --set data.classes=imagenet100
name: num_views
method: grid
metric: {name: knn_top1}
early_terminate: null
parameters:
  ssl.num_views: {values: [2, 3, 4]}
recipe: moco-imagenet
config:
  ssl: {method: moco}
  augment: {extra: mixup}
  eval: {protocol: paper, finalists: all, seeds: 0, probe: sgd}
