"""The names of what a run writes into its folder."""

WEIGHTS = ("adapted.safetensors", "weights", "transformers", "timm", "detectron2", "mmseg")
RECORDS = (
    *("result.json", "config.json", "split.json", "clusters.json", "details.json"),
    *("predictions", "predictions.json", "predictions.csv", "before_after.png"),
)
RUN_FILES = (*RECORDS, *WEIGHTS)
