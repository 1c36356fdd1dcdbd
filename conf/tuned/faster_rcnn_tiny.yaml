# Not tuned: a short schedule, for generated streets.
defaults: [faster_rcnn]

strong_weak: {epochs: 2, lr: 1.0e-4}
htcn: {lr: 1.0e-4}
