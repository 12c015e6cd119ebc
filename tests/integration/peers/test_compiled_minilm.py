"""MiniLM, compiled with both sizes open, gives a C program the engine's embeddings."""

import numpy as np
import pytest

from benchmark.model_files import download_minilm
from compiled_support import Compiled, CompiledError


def feed_of(lengths):
    mask = (np.arange(max(lengths)) < np.array(lengths)[:, None]).astype(np.int64)
    words = np.random.default_rng(0).integers(1000, 30000, mask.shape)
    return {"input_ids": words * mask, "attention_mask": mask, "token_type_ids": 0 * mask}


def test_minilm_serves_any_batch_and_length(embedded):
    path = download_minilm()
    code = Compiled(embedded, "model", path)
    for lengths in ([128], [9, 23, 1], [1], [1, 1], [512]):
        feed = feed_of(lengths)
        np.savez(embedded.folder / "in.npz", **feed)
        embedded.run("run", path, "--inputs", "in.npz", "-o", "out.npz")
        for threads in (0, 2):
            got = code.run_feed(feed, threads=threads)
            for name, wanted in embedded.load("out.npz").items():
                np.testing.assert_allclose(got[name], wanted, rtol=0, atol=1e-4, strict=True)

    with pytest.raises(CompiledError, match="WRONG_SIZE"):
        code.run_feed(feed_of([513]))
    with pytest.raises(CompiledError, match=r"FAILED_CHECK.*word_embeddings"):
        code.run_feed(feed_of([4]) | {"input_ids": np.full((1, 4), 10**6)})
