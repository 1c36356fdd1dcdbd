# This project's own method, with values chosen on split=dev. docs/guided.md explains them.
defaults:
  - shared/student
  - shared/statistics

name: guided
_target_: tta.methods.guided.Guided

guide:
  name: facebook/dinov2-small
  size: ${tuned:guided.size,364}

refinement:
  rounds: ${tuned:guided.refinement.rounds,5}
  ridge: 3
  sharpness: 5.5
  prior: ${tuned:guided.refinement.prior,1}
  balance: ${tuned:guided.refinement.balance,0}

labelling:
  balance: ${tuned:guided.labelling.balance,0.3}

student:
  epochs: ${tuned:guided.student.epochs,7}
  lr: ${tuned:guided.student.lr,1.0e-4}
  scales: ${tuned:guided.student.scales,[0.75, 1.25]}

stream:  # Not tuned for detectors and segmenters.
  lr: ${tuned:guided.stream.lr,1.0e-5}
  full_batch: ${tuned:guided.stream.full_batch,4}
  bank: ${tuned:guided.stream.bank,16384}
