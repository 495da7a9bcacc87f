"""Which backbones are refused, and loading one while other threads build models."""

import shutil
import threading
from concurrent.futures import ThreadPoolExecutor, wait

import pytest
import transformers
from torch.nn.modules.module import register_module_parameter_registration_hook

from sponge_core.backbone.loading import load_backbone
from sponge_core.errors import InputError
from sponge_core.model.sponge import Sponge
from tests.support.backbone import write_backbone


def test_a_pickled_backbone_is_never_loaded(backbone, tmp_path):
    folder = shutil.copytree(backbone, tmp_path / "pickled")
    (folder / "model.safetensors").rename(folder / "pytorch_model.bin")
    with pytest.raises(InputError, match="Pickled weights are never loaded"):
        load_backbone(str(folder))


def test_a_decoder_is_refused(tmp_path):
    folder = write_backbone(tmp_path / "backbone")
    transformers.GPT2Config().save_pretrained(folder)
    with pytest.raises(InputError, match=r"gpt2 model\. Choose an encoder"):
        load_backbone(str(folder))


def test_other_threads_can_build_models_while_a_backbone_loads(model, tmp_path):
    folder = str(write_backbone(tmp_path / "other", seed=1))
    jobs = []
    loading_thread = threading.current_thread()
    parts = (model.settings, model.backbone, model.labels, model.titles)

    def start_jobs_in_the_middle_of_loading(*_):
        if threading.current_thread() is loading_thread and not jobs:
            jobs.append(pool.submit(lambda: model.blank_head().bias))
            jobs.append(pool.submit(lambda: Sponge(*parts).trained_tensors(model.heads["genesis"])))
            jobs.append(pool.submit(load_backbone, folder))
            wait(jobs, timeout=0.3)  # Jobs that did not wait for the loading would end here.

    hook = register_module_parameter_registration_hook
    with ThreadPoolExecutor(3) as pool, hook(start_jobs_in_the_middle_of_loading):
        loaded = load_backbone(folder)
    bias, tensors, loaded_by_other_thread = (job.result() for job in jobs)
    assert not any(tensor.is_meta for tensor in (bias, *tensors))
    assert loaded_by_other_thread is loaded
    load_backbone.cache_clear()
    assert load_backbone(folder) is not loaded
