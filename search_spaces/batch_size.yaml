# Which batch size suits MoCo v2 with MixUp?
# This is a table from the augmentation study; see docs/studies.md.
# To run it on ImageNet-100, add: --data IMAGENET --set data.classes=imagenet100
name: batch_size
method: grid
metric: {name: linear_top1}
early_terminate: null
parameters:
  train.batch_size: {values: [32, 64, 128, 256, 512, 1024]}
recipe: augmentation-study
config:
  data: {max_unpacked_gb: 250}  # what does not fit in this is streamed
  ssl: {method: moco}
  augment: {extra: mixup}
  eval: {protocol: paper, finalists: all, seeds: 0, probe: sgd}
published:
  source: the augmentation study
  recipe: augmentation-study
  settings: {eval.protocol: paper, ssl.method: moco, augment.extra: mixup}
  images: [126689, 5000]
  columns: [top1]
  rows:
    - {name: Batch 32, where: {train.batch_size: 32}, figures: [82.13]}
    - {name: Batch 64, where: {train.batch_size: 64}, figures: [82.78]}
    - {name: Batch 128, where: {train.batch_size: 128}, figures: [83.27]}
    - {name: Batch 256, where: {train.batch_size: 256}, figures: [84.08]}
    - {name: Batch 512, where: {train.batch_size: 512}, figures: [83.49]}
    - {name: Batch 1024, where: {train.batch_size: 1024}, figures: [82.92]}
