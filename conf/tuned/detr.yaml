# Tuned with facebook/detr-resnet-50 on DAWN's fog, with split=dev.
defaults: [dense]

self_training: {frozen: 0.45}
labelling: {scales: [1.5, 1.5], balance: 0}
teacher: {lr: 3.0e-6}
student: {epochs: 4, lr: 2.0e-5, scales: [1, 1]}
guided:
  labelling: {balance: 0}
  student: {epochs: 4, lr: 2.0e-5, scales: [1, 1]}
tent: {lr: 3.0e-5}
finetune: {lr: 1.0e-5, epochs: 3, frozen: 0.45}
