# The suite's cases, as options of a run. docs/suite.md explains them.
# The halves share no pretrained classifier, no corruption, and of the sets only those that have no
# second of their kind. Defaults are chosen on `tuning`. `held_out` is run once they are frozen.

most_scored: {classification: 404, detection: 128, segmentation: 96}

# Each column of the table, with its options. The published methods have their papers' values.
methods:
  source: method=source
  norm: method=norm
  test: method=test
  guided: method=guided
  tent: method=tent tuned_for=none protocol=budget
  roid: method=roid tuned_for=none protocol=budget
  auto, no guide: method=auto method.guide.name=null method.encoder=null
  guide alone: method=autodistill method.guide.keep_outputs=true  # Its guide is scored, untrained.
  autodistill: method=autodistill method.guide.keep_outputs=true
  prode: method=prode method.guide.keep_outputs=true
  auto: method=auto method.guide.keep_outputs=true
  auto, 20 labels: method=auto method.guide.keep_outputs=true labelled=20
  finetune on 20: method=finetune budget=20
  finetune: method=finetune

words:
  resnet18_tv: checkpoint=timm/resnet18.tv_in1k budget=192
  resnet18_a1: checkpoint=timm/resnet18.a1_in1k budget=192
  resnet50: checkpoint=timm/resnet50.tv_in1k budget=192
  mobilenet: checkpoint=timm/mobilenetv3_small_100.lamb_in1k budget=192
  vit_tiny: checkpoint=timm/vit_tiny_patch16_224.augreg_in21k_ft_in1k budget=192
  vit_base: >-
    architecture=transformers_classifier checkpoint=google/vit-base-patch16-224 budget=192
    checkpoint_classes=${imagenet_ids:}
  unnamed: method.names=[0,1,2,3,4,5,6]  # Only for methods with a guide by names.
  imbalanced: dataset.imbalance=10 budget=null
  coco: dataset=coco dataset.pool_size=80 budget=80
  hit_uav: >-
    dataset=voc dataset.images=${data_root}/hit_uav/normal_xml/JPEGImages
    dataset.drop=[OtherVehicle,DontCare] architecture=detr checkpoint=facebook/detr-resnet-50
    image_size=[480,320] budget=80
  detr: architecture=detr checkpoint=facebook/detr-resnet-50 image_size=[480,320]

# Each case is a name, and its options. A word from above stands for its own options.
# A case whose name ends in "clean" or "day" has no shift.
tuning:
  many classes:
    resnet18.tv clean: dataset=imagenet_like resnet18_tv
    resnet18.tv noise: dataset=imagenet_like resnet18_tv corruption=gaussian_noise severity=3
    resnet18.tv defocus: dataset=imagenet_like resnet18_tv corruption=defocus_blur severity=3
    resnet18.tv contrast: dataset=imagenet_like resnet18_tv corruption=contrast severity=4
    vit_tiny noise: dataset=imagenet_like vit_tiny corruption=gaussian_noise severity=4
    vit_tiny contrast: dataset=imagenet_like vit_tiny corruption=contrast severity=5
    resnet50 clean: dataset=imagenet_like resnet50
    resnet50 defocus: dataset=imagenet_like resnet50 corruption=defocus_blur severity=4
  few classes:
    resnet18.tv imagenette clean: dataset=imagenette resnet18_tv
    resnet18.tv imagenette noise: dataset=imagenette resnet18_tv corruption=gaussian_noise severity=4
    resnet18.tv imbalanced contrast: dataset=imagenette resnet18_tv imbalanced corruption=contrast severity=4
    vit_tiny imagenette defocus: dataset=imagenette vit_tiny corruption=defocus_blur severity=5
  own classifier:
    cartoons: dataset=pacs dataset.target=cartoon split=dev budget=256
    paintings, unnamed: dataset=pacs dataset.target=art_painting split=dev budget=256 unnamed
  boxes:
    detr clean: coco
    detr noise: coco corruption=gaussian_noise severity=3
    detr fog: dataset=coco2dawn split=dev budget=64
    detr underexposure: coco corruption=underexposure severity=4
    detr thermal: dataset=mfnet budget=80
    faster_rcnn dusk: dataset=camvid_boxes split=dev budget=31
    faster_rcnn day: dataset=camvid_boxes dataset.target=day split=dev budget=50
  masks:
    drn dusk: dataset=camvid_masks split=dev budget=31
    drn day: dataset=camvid_masks dataset.target=day split=dev budget=50
    drn noise: dataset=camvid_masks dataset.target=day split=dev budget=50 corruption=gaussian_noise severity=2

held_out:
  many classes:
    resnet18.a1 clean: dataset=imagenet_like resnet18_a1
    resnet18.a1 fog: dataset=imagenet_like resnet18_a1 corruption=fog severity=4
    resnet18.a1 jpeg: dataset=imagenet_like resnet18_a1 corruption=jpeg_compression severity=5
    mobilenet shot noise: dataset=imagenet_like mobilenet corruption=shot_noise severity=3
    mobilenet motion: dataset=imagenet_like mobilenet corruption=motion_blur severity=4
    vit_base clean: dataset=imagenet_like vit_base
    vit_base fog: dataset=imagenet_like vit_base corruption=fog severity=5
  few classes:
    resnet18.a1 imagewoof clean: dataset=imagewoof resnet18_a1
    resnet18.a1 imagewoof fog: dataset=imagewoof resnet18_a1 corruption=fog severity=4
    mobilenet imagewoof jpeg: dataset=imagewoof mobilenet corruption=jpeg_compression severity=5
    mobilenet imbalanced motion: dataset=imagewoof mobilenet imbalanced corruption=motion_blur severity=3
    mobilenet imagenette shot noise: dataset=imagenette mobilenet corruption=shot_noise severity=4
  own classifier:
    sketches: dataset=pacs dataset.target=sketch budget=256
    sketches, unnamed: dataset=pacs dataset.target=sketch budget=256 unnamed
  boxes:
    detr jpeg: coco corruption=jpeg_compression severity=5
    detr motion: coco corruption=motion_blur severity=3
    detr dusk: dataset=camvid_boxes detr budget=62
    detr drone: hit_uav
    faster_rcnn shot noise: dataset=camvid_boxes dataset.target=day budget=62 corruption=shot_noise severity=2
  masks:
    drn fog: dataset=camvid_masks dataset.target=day budget=62 corruption=fog severity=3
    drn jpeg: dataset=camvid_masks dataset.target=day budget=62 corruption=jpeg_compression severity=5
