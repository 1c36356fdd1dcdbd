# Tuned with drn_a_18 on CamVid's masks, day to dusk, with split=dev.
defaults: [dense]

alignment: {strength: 0.4}
labelling: {balance: 0.5}
student: {lr: 2.0e-4}
guided:
  refinement: {balance: 0.3}
  student: {lr: 5.0e-4}
ttt: {lr: 1.0e-6}
finetune: {lr: 1.0e-3, epochs: 32}
