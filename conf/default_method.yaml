# For `tta.adapt` and `dataset=folder`. auto's judge cannot yet see the gains that test makes with
# detectors, and has judged no full-size segmenter.
classification: auto
detection: test
segmentation: test
