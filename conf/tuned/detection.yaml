# For a detector of no known family. Not tuned: each value is the gentlest that any of the three
# tuned detectors has.
defaults: [dense]

alignment: {strength: 0.4, depth: 0.5}
labelling: {balance: 0}
teacher: {lr: 3.0e-6}
student: {lr: 2.0e-5, epochs: 4}
guided:
  labelling: {balance: 0}
  student: {lr: 2.0e-5, epochs: 4}
finetune: {lr: 1.0e-5}
