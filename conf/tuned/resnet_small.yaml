# Tuned on PACS with split=dev: each stream method's best run on the continual stream of 1,536
# images. The rates are far above the published ones, because the streams are short.
defaults: [classification]

learner: {optimizer: adam, lr: 0.018, full_batch: 64}
aad: {optimizer: adam, lr: 3.0e-4, lr_factors: {}, bank_size: 256}
adacontrast: {optimizer: adam, lr: 1.0e-3, lr_factors: {}, scoring: before_update}
cotta: {lr: 1.0e-3, momentum: 0.9}
csfda: {optimizer: adam, lr: 3.0e-4, lr_factors: {}, momentum: 0.5}
deyo: {frozen_layers: null}
eata: {fisher_weight: 1}
lame: {neighbours: 2, batch_share: 1}
pstarc: {optimizer: adam, lr: 1.0e-3}
rotta: {lr: 0.018, batch_share: 0.9, momentum: 0.9}
sar: {optimizer: adam, reset_below: 0, frozen_layers: null}
shot: {optimizer: adam, pool_lr_factors: null}
t3a: {supports: 1000, batch_share: 1}
tent: {optimizer: adam, lr: 0.012, pool_lr: 2.0e-4}

# On the pools of the same split, like tent.pool_lr. guided.stream was tuned on the stream.
student: {epochs: 16, lr: 1.0e-3}
guided:
  student: {epochs: 16, lr: 2.0e-3}
  stream: {lr: 5.0e-4}
finetune: {lr: 1.0e-3}
