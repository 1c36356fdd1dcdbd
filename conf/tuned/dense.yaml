# For all detectors and segmenters, which most of the papers do not cover.

# Tuned on CamVid's boxes and masks, with split=dev.
alignment: {ramp: [0.1, 0.2]}
tent: {optimizer: adam, lr: 3.0e-6}
shot: {lr: 1.0e-4, pool_weight_decay: null, epochs: 3}
ttt: {lr: 1.0e-5}
norm: {frozen_strength: 0.03}  # On DAWN.

# Not tuned: gentler values than for classifiers, as a precaution.
statistics: {batch_share: 0.4}  # A few large images are too poor a sample to replace statistics.
aad: {lr: 2.0e-5, epochs: 3}
adacontrast: {lr: 2.0e-5}
cotta: {lr: 1.0e-4}
csfda: {lr: 2.0e-5}
eata: {fisher_images: 64}
pstarc: {lr: 2.0e-5}
roid: {prior_correction: false}
rotta: {memory_size: 8}
sar: {reset_below: 0}
