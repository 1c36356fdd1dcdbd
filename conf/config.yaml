defaults:
  - _self_
  - architecture: faster_rcnn
  - protocol: budget
  - method: test  # Each method picks its protocol.
  - dataset: streets_boxes  # Each picks a fitting architecture, and a folder also method=auto.
  - logger: wandb
  - experiment: null
  - budgets: null
  - launcher: null
  - search: null

dataset:
  pixel_range: null  # [black,white] in images of over 8 bits. By default it is found from the set.

# A file, a folder or a hub name. Without one, the source model is trained once and cached.
checkpoint: ${oc.select:dataset.checkpoint,null}
checkpoint_key: null  # Which model to take from a file that holds several, such as teacher.
checkpoint_classes: null  # Its classes in output order, if it names none or has other names.
budget: null  # Unlabelled images to adapt on: 256, or the whole pool if that is smaller.
labelled: null  # How many of the budget's images method=auto gets with their labels.
batch_size: "${family:{default: 4, classification: 64}}"
seed: 0
image_size: ${oc.select:dataset.image_size,${architecture.image_size}}  # Short side, or [w, h].
corruption: null  # Of the target images: a name such as fog, a list, or all.
severity: null  # From 1 to 5, which is the default.
split: test  # dev halves the pool and never touches the test images. Tune with dev.
data_root: ${oc.env:TTA_DATA,data}
cache_dir: ${oc.env:TTA_CACHE,${user_cache:}}
image_cache_gb: 32  # Resized images on disk in cache_dir, while a large source model trains.
device: auto
precision: auto
guard: auto  # enforce rolls a damaged model back, watch only says so, off. See docs/guard.md.
tuned_for: auto  # The architecture's file in conf/tuned/, another's, or none for published values.
epoch_share: 1  # Scales all of a method's epochs, for a shorter or longer schedule.
features: false  # Also store features and nearest neighbours, for tta-report's figures.
tuning: false  # Marks the result as chosen with target labels. A search sets it.

hydra:
  run:
    dir: outputs/${now:%Y-%m-%d}/${now:%H-%M-%S-%f}-${method.name}-${dataset.name}
  sweep:
    dir: outputs/${sweep_name:${hydra.overrides.task}}
    subdir: ${job_name:}
  callbacks:
    sweep:
      _target_: tta.cli.sweep.SweepStart
  output_subdir: null  # config.json holds the resolved config.
  job:
    name: run
  job_logging:
    formatters:
      simple:
        format: "%(asctime)s %(message)s"
        datefmt: "%H:%M:%S"
    root:
      level: WARNING
    loggers:
      tta:
        level: INFO
  help:
    app_name: tta
    header: Adapt a trained model on unlabelled images, and score it before and after.
    footer: "Example: tta method=test dataset=camvid_boxes budget=62"
