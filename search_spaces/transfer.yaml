# Which extra augmentation in pretraining helps detection and segmentation most? An untrained network
# and a supervised one are fine-tuned too.
# These are the augmentation study's transfer tables; see docs/studies.md. To use its data, add:
#   --data IMAGENET --set transfer.detect=VOCdevkit --set transfer.instance=coco
#   --set transfer.semantic=ADEChallengeData2016
name: transfer
method: grid
metric: {name: linear_top1}
early_terminate: null
parameters:
  augment.extra: {values: [none, random_erasing, cutout, cutmix, mixup]}
recipe: augmentation-study
references: [timm/resnet50.tv_in1k]  # torchvision's first weights, trained with ImageNet's labels
config:
  data: {max_unpacked_gb: 250}  # what does not fit in this is streamed
  ssl: {method: moco}
  eval: {protocol: paper, finalists: all, seeds: 0, probe: sgd}
  transfer: {detect: scenes, instance: scenes, semantic: scenes, references: true}
baseline: {augment.extra: none}
published:
  source: the augmentation study
  recipe: augmentation-study
  settings: {eval.protocol: paper, ssl.method: moco}
  images: [1281167, 50000]
  columns: [voc_ap, coco_box_ap, ade20k_miou]
  rows:
    - {name: Untrained, reference: untrained, figures: [null, null, null]}
    - {name: Supervised, reference: timm/resnet50.tv_in1k, figures: [null, null, null]}
    - {name: MoCo v2, figures: [57.00, 39.80, 20.62]}
    - {name: Random Erasing, where: {augment.extra: random_erasing}, figures: [null, null, null]}
    - {name: CutOut, where: {augment.extra: cutout}, figures: [null, null, null]}
    - {name: CutMix, where: {augment.extra: cutmix}, figures: [null, null, null]}
    - {name: MixUp, where: {augment.extra: mixup}, figures: [57.61, 41.07, 20.93]}
