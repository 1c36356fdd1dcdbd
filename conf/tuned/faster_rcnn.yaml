# Tuned with faster_rcnn_small on CamVid's boxes, day to dusk, with split=dev.
defaults: [dense]

alignment: {depth: 0.5}
student: {box_weight: 1}
