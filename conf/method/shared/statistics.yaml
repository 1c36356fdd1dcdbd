# @package method
# A few large images are too poor a sample to replace a dense model's statistics.
batch_share: "${family:{default: 0.4, classification: 1.0}}"
