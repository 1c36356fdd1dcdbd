# Tuned on CamVid's boxes, day to dusk, with split=dev.
defaults: [faster_rcnn]

strong_weak: {epochs: 1, lr: 3.0e-5}
htcn: {lr: 1.0e-4, weight: 0.1}
