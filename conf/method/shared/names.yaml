# @package method
guide:  # One that knows the class names.
  name: "${family:{classification: google/siglip2-base-patch16-224, detection: google/owlvit-base-patch32, segmentation: null}}"
  cache_dir: ${cache_dir}
  keep_outputs: false
names: null  # The model's classes in words, in the order of its outputs.
