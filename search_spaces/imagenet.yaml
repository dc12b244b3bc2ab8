# Do MixUp and labels still help MoCo v2 on all of ImageNet? Add: --data IMAGENET
# This is a table from the augmentation study; see docs/studies.md.
name: imagenet
method: grid
metric: {name: linear_top1}
early_terminate: null
parameters:
  ssl.label_fraction: {values: [0, 0.5, 1]}
recipe: augmentation-study
config:
  data: {max_unpacked_gb: 250}  # what does not fit in this is streamed
  ssl: {method: moco}
  augment: {extra: mixup}
  eval: {protocol: paper, finalists: all, seeds: 0, probe: sgd}
baseline: {augment.extra: none, ssl.label_fraction: 0}
published:
  source: the augmentation study
  recipe: augmentation-study
  settings: {eval.protocol: paper, ssl.method: moco}
  images: [1281167, 50000]
  columns: [top1]
  rows:
    - {name: MoCo v2, figures: [67.5]}
    - {name: MixUp, where: {augment.extra: mixup}, figures: [68.4]}
    - name: 50% of the labels + MixUp
      where: {ssl.label_fraction: 0.5, augment.extra: mixup}
      figures: [69.3]
    - name: 100% of the labels + MixUp
      where: {ssl.label_fraction: 1, augment.extra: mixup}
      figures: [71.2]
