"""A job's seed derives from the study's seed, the parent's weights and the clinic."""

import hashlib

from protocol.study.job import job_seed


def test_a_seed_follows_the_study_the_weights_and_the_clinic():
    seeds = [
        job_seed(0, "w", "a"),
        job_seed(1, "w", "a"),
        job_seed(0, "v", "a"),
        job_seed(0, "w", "b"),
    ]
    assert len(set(seeds)) == 4
    assert seeds[0] == int(hashlib.sha256(b'[0,"w","a"]').hexdigest()[:12], 16)
