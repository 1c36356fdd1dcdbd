# Not tuned: a short schedule.
defaults: [deformable_detr]

strong_weak: {epochs: 1}
