"""A small task that a colour cast makes hard, with a model and a guide that are trained on it."""

import tempfile
from functools import cache

import torch
import transformers
from tokenizers import Tokenizer, models, pre_tokenizers
from torch import nn
from torch.nn import functional as F

from tta.models.guides.zero_shot import PROMPT

CAST = 0.18
COLOURS = ["red", "green", "blue"]


def tinted(count, generator, cast=0.0):
    """Blotches whose class is the channel that is brighter. A red cast hides that."""
    labels = torch.arange(count) % 3
    images = 0.15 + F.interpolate(0.3 * torch.rand(count, 3, 8, 8, generator=generator), 32)
    images[torch.arange(count), labels] += 0.15 + 0.15 * torch.rand(
        count, 1, 1, generator=generator
    )
    images[:, 0] += cast
    return (255 * images.clamp(0, 1)).byte(), labels


@cache
def source_model(norm):
    torch.manual_seed(0)
    model = nn.Sequential()
    for inputs, outputs in ((3, 32), (32, 64), (64, 64)):
        model.extend([nn.Conv2d(inputs, outputs, 3, 2, 1, bias=False), norm(outputs), nn.ReLU()])
    model.extend([nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, 3)])
    optimizer, generator = torch.optim.Adam(model.parameters(), 0.003), torch.Generator()
    generator.manual_seed(0)
    for _ in range(100):
        images, labels = tinted(32, generator)
        optimizer.zero_grad()
        F.cross_entropy(model(images / 255), labels).backward()
        optimizer.step()
    return model.eval()


@torch.no_grad()
def accuracy(model, images, labels):
    return 100 * (model(images / 255).argmax(1) == labels).float().mean().item()


def tokenizer():
    words = ["?", "a", *COLOURS]
    core = Tokenizer(models.WordLevel({word: n for n, word in enumerate(words)}, unk_token="?"))
    core.pre_tokenizer = pre_tokenizers.Whitespace()
    return transformers.PreTrainedTokenizerFast(tokenizer_object=core, pad_token="?")


def towers():
    """The configs of a tiny dual encoder."""
    shared = {"hidden_size": 16, "intermediate_size": 32, "num_attention_heads": 2}
    shared["num_hidden_layers"] = 1
    text = {"vocab_size": 5, "max_position_embeddings": 8, "bos_token_id": 0, "eos_token_id": 2}
    vision = {"image_size": 32, "patch_size": 8}
    return {"text_config": shared | text, "vision_config": shared | vision, "projection_dim": 16}


@cache
def _clip():
    torch.manual_seed(0)
    network, folder = (
        transformers.CLIPModel(transformers.CLIPConfig(**towers())),
        tempfile.TemporaryDirectory(),
    )
    prompts = [PROMPT.format(colour) for colour in COLOURS]
    tokens = tokenizer()(prompts, padding="max_length", max_length=8, return_tensors="pt")
    optimizer, generator = torch.optim.Adam(network.parameters(), 0.003), torch.Generator()
    generator.manual_seed(0)
    for step in range(200):
        images, labels = tinted(32, generator, CAST * (step % 2))
        logits = network(**tokens, pixel_values=images / 127.5 - 1).logits_per_image
        optimizer.zero_grad()
        F.cross_entropy(logits, labels).backward()
        optimizer.step()
    processor = transformers.CLIPImageProcessor(image_mean=[0.5] * 3, image_std=[0.5] * 3)
    for part in (network, tokenizer(), processor):
        part.save_pretrained(folder.name)
    return folder


def clip_folder():
    """A CLIP that knows the three colours by name, with the cast and without."""
    return _clip().name


@cache
def _owl():
    folder = tempfile.TemporaryDirectory()
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        network = transformers.OwlViTForObjectDetection(transformers.OwlViTConfig(**towers()))
    for parameter in network.box_head.dense2.parameters():
        parameter.data.zero_()
    for part in (network, tokenizer(), transformers.OwlViTImageProcessor()):
        part.save_pretrained(folder.name)
    return folder


def owl_folder():
    """An untrained OWL-ViT, whose boxes are its patches."""
    return _owl().name
