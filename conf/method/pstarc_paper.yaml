# The release's form and its settings for each dataset. The paper's batch size is 128.
defaults:
  - pstarc

name: pstarc_paper
form: released
optimizer: nesterov
full_batch: null
lr: "${for_dataset:{default: 5.0e-4, domainnet126: 2.0e-4}}"
dispersion_weight: "${for_dataset:{default: 1, visda: 0.1}}"
