# A shallow two-stage Deformable DETR on an ImageNet ResNet-18, for a CPU.
name: deformable_detr_small
family: deformable_detr
task: detection
image_size: 352
longest_side: 1333
model:
  _target_: tta.models.adapters.detr.detr
  family: deformable_detr
  backbone: {name: resnet18.a1_in1k, imagenet: true}
  stages: [2, 3]
  transformer:
    d_model: 64
    num_feature_levels: 3
    encoder_layers: 1
    decoder_layers: 2
    encoder_attention_heads: 4
    decoder_attention_heads: 4
    encoder_n_points: 2
    encoder_ffn_dim: 256
    decoder_ffn_dim: 256
    dropout: 0.0
    two_stage: true
    with_box_refine: true
    two_stage_num_proposals: 40
    num_queries: 40
    auxiliary_loss: true
    class_cost: 2
training:
  seed: 0
  epochs: 20
  batch_size: 4
  optimizer: adamw
  lr: 1.0e-3
  weight_decay: 0.05
  warmup: 0.05
  clip: 0.1
  lr_factors: {backbone: 0.5, sampling_offsets: 0.1}
  scales: [0.85, 1.15]
  batch_statistics: true
