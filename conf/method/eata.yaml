defaults:
  - eta

name: eata
_target_: tta.methods.eata.EATA
fisher_weight: "${family:{default: 2000, cifar: 1, resnet_small: 1}}"
fisher_images: "${family:{default: 64, classification: 2000}}"
