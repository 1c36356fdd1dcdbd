# The network of faster_rcnn_small as a detectron2 model, for a CPU.
name: detectron2_small
family: faster_rcnn
task: detection
image_size: 352
model:
  _target_: tta.models.adapters.detectron.detectron2
  config: COCO-Detection/faster_rcnn_R_50_FPN_1x.yaml
  imagenet: auto
  overrides:
    MODEL:
      PIXEL_STD: [57.375, 57.12, 58.395]
      BACKBONE: {FREEZE_AT: 0}
      RESNETS: {DEPTH: 18, RES2_OUT_CHANNELS: 64, NORM: BN, OUT_FEATURES: [res3, res4, res5]}
      FPN: {IN_FEATURES: [res3, res4, res5], OUT_CHANNELS: 64}
      ANCHOR_GENERATOR: {SIZES: [[16, 28], [48, 72], [108, 160], [224, 320]]}
      RPN:
        IN_FEATURES: [p3, p4, p5, p6]
        PRE_NMS_TOPK_TRAIN: 400
        POST_NMS_TOPK_TRAIN: 400
        PRE_NMS_TOPK_TEST: 300
        POST_NMS_TOPK_TEST: 100
      ROI_HEADS: {IN_FEATURES: [p3, p4, p5], BATCH_SIZE_PER_IMAGE: 64}
      ROI_BOX_HEAD: {FC_DIM: 256, POOLER_SAMPLING_RATIO: 2}
training:
  seed: 0
  epochs: 8
  batch_size: 4
  optimizer: adamw
  lr: 5.0e-4
  weight_decay: 0.05
  warmup: 0.05
  clip: 10
  scales: [0.75, 1.25]
  crop: [480, 352]
  batch_statistics: true
