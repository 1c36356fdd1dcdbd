# For a segmenter of no known family. Not tuned: each value is the gentler of DRN's and the
# method's own.
defaults: [dense]

alignment: {strength: 0.4}
ttt: {lr: 1.0e-6}
