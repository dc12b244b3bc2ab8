# Which extra augmentation helps MoCo v2 most? A table of the augmentation study.
# On ImageNet-100: --data IMAGENET --set data.classes=imagenet100
name: augmentations
method: grid
metric: {name: knn_top1}
early_terminate: null
parameters:
  augment.extra: {values: [none, random_erasing, cutout, cutmix, mixup]}
recipe: moco-imagenet
config:
  ssl: {method: moco}
  eval: {protocol: paper, finalists: all, seeds: 0}
