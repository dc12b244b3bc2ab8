# Does MixUp in pretraining help detection and segmentation?
# These are the augmentation study's transfer tables; see docs/studies.md. To use its data, add:
#   --data IMAGENET --set transfer.detect=VOCdevkit --set transfer.instance=coco
#   --set transfer.semantic=ADEChallengeData2016
name: transfer
method: grid
metric: {name: knn_top1}
early_terminate: null
parameters:
  augment.extra: {values: [none, mixup]}
recipe: moco-imagenet
config:
  ssl: {method: moco}
  eval: {protocol: paper, finalists: all, seeds: 0, probe: sgd}
  transfer: {detect: scenes, instance: scenes, semantic: scenes}
