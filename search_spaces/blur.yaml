# Does depth still help BYOL once its blur is weaker? The depth study's baseline has a strong blur,
# and by lightly's figures the weak one alone gains as much as the study credits to depth. Under
# each blur, an encoder with depth is compared with one without; see docs/studies.md.
name: blur
method: grid
metric: {name: knn_top1}
early_terminate: null
parameters:
  augment.blur_strength: {values: [strong, weak]}
  augment.blur_prob: {value: 0.5}  # given here, so that --demo does not turn the blur off
recipe: depth-study-imagenette
config:
  ssl: {method: byol}
  depth: {channel: true}
  eval: {protocol: paper, compare_by: [augment.blur_strength], seeds: 3, probe: sgd}
baseline: {depth.channel: false}
published:
  source: the depth study and lightly
  recipe: depth-study-imagenette
  settings: {eval.protocol: paper}
  images: [9469, 3925]
  columns: [knn_top1, top1]
  rows:
    - {name: Strong blur, where: {augment.blur_strength: strong}, figures: [85.71, 85.27]}
    - name: Strong blur + depth
      where: {augment.blur_strength: strong, depth.channel: true}
      figures: [88.56, 88.03]
    - name: Weak blur (lightly's figure)
      where: {augment.blur_strength: weak}
      figures: [88.7, null]
    - name: Weak blur + depth
      where: {augment.blur_strength: weak, depth.channel: true}
      figures: [null, null]
