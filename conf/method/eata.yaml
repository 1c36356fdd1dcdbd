# Niu et al. (2022).
defaults:
  - eta

name: eata
_target_: tta.methods.eata.EATA
fisher_weight: "${tuned:eata.fisher_weight,${family:{default: 2000, cifar: 1}}}"
fisher_images: ${tuned:eata.fisher_images,2000}
