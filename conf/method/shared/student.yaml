# @package method
# What test and guided share. These values are this project's own, chosen on split=dev.
defaults:
  - alignment

relighting: {strength: 0.5, ramp: [1.04, 1.12]}
frozen: ${tuned:self_training.frozen,0}
anneal: true
cap_confidence: true
judged: true
batch_statistics: ${tuned:self_training.batch_statistics,false}

labelling:
  scales: ${tuned:labelling.scales,[1, 1]}
  equalize: ${tuned:labelling.equalize,true}
  balance: ${tuned:labelling.balance,0.3}

student:
  epochs: ${tuned:student.epochs,5}
  lr: ${tuned:student.lr,1.0e-4}
  strong: {jitter: 0.2, greyscale: 0, blur: 0}
  flip: true
  scales: ${tuned:student.scales,[0.75, 1.25]}
  entropy_weight: 0.25
  box_weight: ${tuned:student.box_weight,0.1}
  detection_weight: 1
