# The oracle. It has no paper: these values were chosen on split=dev.
defaults:
  - shared/alignment

name: finetune
_target_: tta.methods.finetune.Finetune
lr: ${tuned:finetune.lr,2.0e-4}
epochs: ${tuned:finetune.epochs,16}
frozen: ${tuned:finetune.frozen,0}
scales: [0.75, 1.25]
