_target_: tta.report.loggers.WandbLogger
project: tta-lab
entity: null
images: false  # Pictures show the target images, so they are sent only when asked for.
