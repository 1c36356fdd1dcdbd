# For all classifiers. The published methods keep their papers' values. These were chosen with
# resnet_small on PACS, with split=dev. Its high rates are not taken over, as a precaution.
self_training: {batch_statistics: true}
labelling: {equalize: false, balance: 1}
student: {scales: [1, 1]}
guided:
  size: 224
  refinement: {rounds: 10, prior: 0.3}
  labelling: {balance: 1}
  stream: {full_batch: 64, bank: 2048}
