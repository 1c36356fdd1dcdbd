"""Class names as a reader wants to see them."""

import re
from functools import cache

WORDNET_ID = re.compile(r"n\d{8}")


@cache
def _lemmas() -> dict[str, str]:
    from timm.data import ImageNetInfo

    subsets = map(ImageNetInfo, ("imagenet-1k", "imagenet-21k-goog"))
    return {
        name: info.label_name_to_description(name)
        for info in subsets
        for name in info.label_names()
    }


def in_words(name: str) -> str:
    """`tench` for ImageNet's `n01440764`. Any other name stays."""
    if WORDNET_ID.fullmatch(name) and name in _lemmas():
        return _lemmas()[name].partition(",")[0]
    return name
