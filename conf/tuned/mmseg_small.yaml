# Not tuned. It is a dilated ResNet-18 with drn_a_18's recipe, so it takes that one's values.
defaults: [drn]
