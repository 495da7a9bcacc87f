"""A tiny, random backbone, so that no test needs the model hub."""

import re
import sys
from importlib.resources import files
from pathlib import Path

import torch
import transformers

_SIZES = {"distilbert": {"hidden_dim": 48}, "electra": {"embedding_size": 16}}


def write_backbone(folder, seed=0, architecture="bert", hidden=32):
    """Write a three-layer encoder with random weights to `folder`, and return the folder.

    Its tokenizer knows the words of synthetic notes, and spells any other word letter by letter.
    """
    folder.mkdir(parents=True)
    phrases = files("sponge_core.data").joinpath("phrases.yaml").read_text("utf-8").lower()
    letters = sorted(set(phrases + "0123456789abcdefghijklmnopqrstuvwxyz;()-") - set(" \n"))
    vocabulary = ["[UNK]", "[PAD]", "[CLS]", "[SEP]", "[MASK]", *letters]
    vocabulary += [f"##{letter}" for letter in letters] + sorted(set(re.findall(r"\w\w+", phrases)))
    (folder / "vocab.txt").write_text("\n".join(vocabulary), "utf-8")
    tokenizer = transformers.BertTokenizerFast(str(folder / "vocab.txt"), strip_accents=False)
    tokenizer.save_pretrained(folder)
    config = transformers.AutoConfig.for_model(
        architecture,
        vocab_size=len(vocabulary),
        hidden_size=hidden,
        num_hidden_layers=3,
        num_attention_heads=2,
        intermediate_size=48,
        max_position_embeddings=130,
        pad_token_id=1,
        **_SIZES.get(architecture, {}),
        initializer_range=0.2,
    )
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        model = transformers.AutoModel.from_config(config)
        # Layer norms start as the identity, which would hide one that is skipped or done twice.
        for name, weight in model.named_parameters():
            if "LayerNorm" in name:
                weight.data += 0.1 * torch.randn_like(weight)
        # A word must outweigh its position, or there is nothing to learn from.
        model.get_input_embeddings().weight.data *= 10
    model.save_pretrained(folder)
    return folder


if __name__ == "__main__":
    write_backbone(Path(sys.argv[1]), hidden=int(sys.argv[2]) if sys.argv[2:] else 32)
