description: How near does a small ResNet come to DINOv2, on a few thousand photos?
references: ["facebook/dinov2-small:112px"]
config:
  ssl.method: distill
  ssl.options.teacher: "facebook/dinov2-small:112px"
  model.init: timm/resnet18.a1_in1k
  data: {image_size: 80, crop_size: 64}
  train: {epochs: 30, batch_size: 64}
  eval: {every: 10, knn_k: 20, finalists: 1, seeds: 0}
