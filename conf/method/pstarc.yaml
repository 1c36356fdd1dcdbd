# Sreenivas et al. (2024), in the form of the paper's slides.
defaults:
  - shared/stream
  - shared/learner

name: pstarc
_target_: tta.methods.pstarc.PSTarC
form: two_pass  # released adds a weak view, and scores after the update with running statistics.
augmentation: true  # The three loss terms.
attraction: true
dispersion: true
dispersion_weight: null  # null is classes / (rows - 1), which keeps the term's scale.
neighbours: 5
bank_per_class: 20
optimizer: ${tuned:pstarc.optimizer,nesterov}
lr: ${tuned:pstarc.lr,5.0e-4}
rows_per_image: 64
