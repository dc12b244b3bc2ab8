# Which encoder should you take for your images: a download as it is, a download that has gone on
# pretraining on them, or a small one that has learnt from a large one? Add --data YOUR_IMAGES.
# docs/adapting.md explains the answer, and has the options that shrink this for a laptop.
name: adapt
method: grid
metric: {name: knn_top1}
early_terminate: {type: hyperband, min_iter: 10, eta: 3}
references: [facebook/dinov2-small, facebook/dinov2-base, timm/resnet50.a1_in1k]
parameters:
  ssl.method: {values: [distill, simclr]}
  model.init: {values: [timm/resnet18.a1_in1k, facebook/dinov2-small]}
  train.lr_scale: {values: [1.0, 3.0, 0.3]}
config:
  data: {image_size: 256, crop_size: 224}
  ssl: {options: {teacher: facebook/dinov2-base}}
  train: {epochs: 30, batch_size: 64}
  eval: {every: 5, knn_k: 20, seeds: 3, compare_by: [ssl.method, model.init]}
