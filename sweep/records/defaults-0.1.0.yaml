# The defaults of version 0.1.0, whose sweeps did not store their own. Never edit these.
strategy: {name: sweep, description: null, method: bayes, metric.name: null, metric.goal: null, run_cap: null,
  max_hours: null, seed: 0, early_terminate.type: null, early_terminate.min_iter: null, early_terminate.max_iter: null,
  early_terminate.s: null, early_terminate.eta: 3, recipe: imagenette, resources.cpus_per_trial: null,
  resources.gpus_per_trial: null, resources.workers_per_trial: 1, resources.max_concurrent: null, project: ssl-sweep,
  entity: null}
declared:
  data.source: imagenette
  data.unlabelled: null
  data.classes: null
  data.limit: null
  data.seed: 0
  data.image_size: 160
  data.crop_size: 128
  data.max_skipped: 0.1
  data.image_column: null
  data.label_column: null
  depth.channel: false
  depth.dropout: 0.5
  depth.source: dpt
  depth.model: Intel/dpt-large
  depth.input_size: 384
  depth.larger_is_nearer: true
  views.mode: none
  views.synthesizer: layered
  views.checkpoint: null
  views.input_height: 256
  views.input_width: 384
  views.folder: null
  views.planes: 16
  views.x: 0.4
  views.y: 0.4
  views.z: 0.0
  views.xy: null
  views.count: 50
  views.base_prob: 1.0
  augment.crop_min_area: 0.08
  augment.crop_max_area: 1.0
  augment.crop_max_aspect: 1.3333333333333333
  augment.flip_prob: 0.5
  augment.jitter_prob: 0.8
  augment.brightness: 0.4
  augment.contrast: 0.4
  augment.saturation: 0.4
  augment.hue: 0.1
  augment.greyscale_prob: 0.2
  augment.blur_prob: 0.5
  augment.blur_prob_second: null
  augment.blur_sigma_min: 0.1
  augment.blur_sigma_max: 2.0
  augment.solarize_prob: 0.0
  augment.solarize_prob_second: null
  augment.small_crops: 0
  augment.small_crop_size: 0.5
  augment.small_crop_min_area: 0.05
  augment.small_crop_max_area: 0.14
  augment.extra: none
  augment.mask_prob: 0.5
  augment.erasing_min_area: 0.02
  augment.erasing_max_area: 0.33
  augment.erasing_min_aspect: 0.3
  augment.erasing_max_aspect: 3.3
  augment.cutout_size: 0.5
  augment.mix_prob: 1.0
  augment.mix_alpha: 1.0
  augment.mix_target: both
  ssl.method: byol
  ssl.num_views: 2
  ssl.label_fraction: 0.0
  model.backbone: resnet18
  model.init: null
  train.epochs: 800
  train.batch_size: 256
  train.optimizer: sgd
  train.lr: 0.06
  train.lr_scale: 1.0
  train.scale_lr_by_batch: true
  train.momentum: 0.9
  train.weight_decay: 0.0005
  train.schedule: cosine
  train.precision: auto
  train.start_size: 1.0
  train.gpu_step: plain
  train.seed: 0
  eval.every: 10
  eval.protocol: strict
  eval.crop_fraction: 0.875
  eval.knn_k: 200
  eval.knn_temperature: 0.1
  eval.compare_by: null
  eval.finalists: null
  eval.seeds: 3
  eval.corruptions: [none]
  eval.severities: [1, 2, 3, 4, 5]
  eval.corrupted_images: 5000
  eval.imagenet_c: null
  eval.imagenet_3dcc: null
  eval.probe_epochs: 100
  eval.probe_lrs: [0.2, 0.5, 0.8, 5.0]
  transfer.detect: null
  transfer.instance: null
  transfer.semantic: null
  transfer.steps: null
  transfer.batch_size: null
  transfer.images_at_once: null
  transfer.lr: null
  transfer.size: null
  transfer.limit: null
recipes:
  imagenette: {}
  imagenet100:
    data.image_size: 256
    data.crop_size: 224
    depth.dropout: 0.3
    views.x: 0.2
    views.y: 0.2
    views.z: 0.2
    views.base_prob: 0.5
    augment.saturation: 0.2
    augment.blur_prob: 1.0
    augment.blur_prob_second: 0.1
    augment.solarize_prob_second: 0.2
    train.epochs: 200
    train.lr: 0.2
    train.weight_decay: 0.0001
    eval.probe_lrs: [0.5, 0.8, 5.0, 30.0]
  moco-imagenet:
    data.image_size: 256
    data.crop_size: 224
    augment.crop_min_area: 0.2
    model.backbone: resnet50
    train.epochs: 200
    train.lr: 0.03
    train.weight_decay: 0.0001
    train.schedule: step
    eval.probe_lrs: [0.5, 0.8, 5.0, 30.0]
  demo: {views.count: 8, views.planes: 8, train.batch_size: 64, augment.crop_min_area: 0.3, augment.blur_prob: 0.0}
methods:
  byol: {ssl.options.hidden_dim: 4096, ssl.options.output_dim: 256, ssl.options.momentum: 0.99, ssl.options.final_momentum: null}
  simsiam: {ssl.options.hidden_dim: 2048, ssl.options.output_dim: 2048, ssl.options.predictor_dim: 512}
  swav: {ssl.options.hidden_dim: 2048, ssl.options.output_dim: 128, ssl.options.prototypes: 3000, ssl.options.temperature: 0.1,
    ssl.options.epsilon: 0.05, ssl.options.sinkhorn_rounds: 3, augment.crop_min_area: 0.14, augment.small_crops: 6,
    augment.brightness: 0.8, augment.contrast: 0.8, augment.saturation: 0.8, augment.hue: 0.2, augment.blur_prob: 0.0,
    augment.blur_prob_second: null, train.optimizer: adam, train.lr: 0.001, train.weight_decay: 1.0e-06}
  moco: {ssl.options.hidden_dim: 2048, ssl.options.output_dim: 128, ssl.options.temperature: 0.1, ssl.options.queue_size: 4096,
    ssl.options.momentum: 0.99, ssl.options.bn_splits: 8, ssl.options.queue_start: empty, augment.crop_min_area: 0.2}
methods_by_recipe:
  imagenette: {}
  imagenet100:
    byol: {ssl.options.hidden_dim: 8192, ssl.options.final_momentum: 1.0}
    simsiam: {depth.dropout: 0.2}
    moco: {ssl.options.temperature: 0.2, ssl.options.queue_size: 65536, ssl.options.momentum: 0.999}
  moco-imagenet:
    moco: {ssl.options.temperature: 0.2, ssl.options.queue_size: 65536, ssl.options.momentum: 0.999}
  demo:
    byol: {train.lr: 2.0, ssl.options.momentum: 0.9, ssl.options.hidden_dim: 512}
    simsiam: {train.lr: 0.5, ssl.options.hidden_dim: 512, ssl.options.output_dim: 512, ssl.options.predictor_dim: 128}
    swav: {train.lr: 0.004, augment.crop_min_area: 0.3, augment.small_crops: 2, augment.small_crop_size: 0.75,
      augment.small_crop_min_area: 0.2, augment.small_crop_max_area: 0.4, augment.brightness: 0.4, augment.contrast: 0.4,
      augment.saturation: 0.4, ssl.options.hidden_dim: 512, ssl.options.output_dim: 16, ssl.options.prototypes: 100,
      ssl.options.temperature: 0.3, ssl.options.epsilon: 0.03}
    moco: {augment.crop_min_area: 0.3, ssl.options.hidden_dim: 512, ssl.options.queue_size: 1024}
