# Does MixUp in pretraining help detection and segmentation? The augmentation study's transfer tables.
# For its data: --data IMAGENET --set transfer.detect=VOCdevkit --set transfer.instance=coco
#               --set transfer.semantic=ADEChallengeData2016
name: transfer
method: grid
metric: {name: knn_top1}
early_terminate: null
parameters:
  augment.extra: {values: [none, mixup]}
recipe: moco-imagenet
config:
  ssl: {method: moco}
  eval: {protocol: paper, finalists: all, seeds: 0}
  transfer: {detect: scenes, instance: scenes, semantic: scenes}
