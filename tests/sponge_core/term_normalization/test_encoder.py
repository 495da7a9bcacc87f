"""Encoding terms with the frozen backbone."""

import pytest
import torch

from sponge_core.backbone.loading import load_backbone
from sponge_core.term_normalization.encoder import TermEncoder
from sponge_core.term_normalization.settings import TermSettings


@pytest.mark.parametrize("pooling", ["mean", "first"])
def test_pooling_is_that_of_the_backbones_own_forward_pass(backbone, pooling):
    plain, texts = load_backbone(str(backbone)), ["gout", "type 2 diabetes with nephropathy"]
    for text, encoding in zip(texts, TermEncoder(plain, pooling)(texts), strict=True):
        top = plain.model(**plain.tokenizer(text, return_tensors="pt").to(plain.device))[0][0].cpu()
        wanted = top[0] if pooling == "first" else top.mean(dim=0)
        assert torch.cosine_similarity(encoding[-32:].float(), wanted, dim=0) > 0.99
    assert TermSettings.of(backbone="cambridgeltl/SapBERT-UMLS").pooling == "first"
