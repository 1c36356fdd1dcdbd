# norm and test were tuned with deformable_detr_small on CamVid's boxes, with split=dev.
# guided takes test's rate.
defaults: [dense]

alignment: {strength: 0.4}
student: {lr: 3.0e-5}
guided:
  student: {lr: 3.0e-5}
