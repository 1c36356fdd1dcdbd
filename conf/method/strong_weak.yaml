name: strong_weak
_target_: tta.methods.strong_weak.StrongWeak
whole_pool: true  # Otherwise it takes a budget, like the other methods.
epochs: "${family:{default: 10, faster_rcnn_small: 1, deformable_detr_small: 1, faster_rcnn_tiny: 2}}"
lr: "${family:{default: 2.0e-5, faster_rcnn_small: 3.0e-5, faster_rcnn_tiny: 1.0e-4}}"
critic_lr: 3.0e-4
weight: 1  # The paper has 0.1 for Sim10k.
gamma: 5
reversal: 1
scales: [0.75, 1.25]
