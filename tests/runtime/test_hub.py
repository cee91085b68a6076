import os
import subprocess
import sys
from unittest import mock

import pytest
from huggingface_hub.errors import GatedRepoError, RepositoryNotFoundError

from earwitness import ModelError, Transcriber


def test_download_succeeds_when_etag_timeout_exceeds_poll_limit(tmp_path):
    script = (
        "from earwitness.runtime.hub import fetch_files; "
        "fetch_files('openai/whisper-tiny', ['config.json'])"
    )
    environment = os.environ | {"HF_HUB_ETAG_TIMEOUT": "1500000000", "HF_HUB_CACHE": str(tmp_path)}
    subprocess.run([sys.executable, "-c", script], env=environment, check=True)
    assert list(tmp_path.rglob("config.json"))


@pytest.mark.parametrize(
    ("error_type", "message"),
    [(GatedRepoError, "is gated; accept its terms"), (RepositoryNotFoundError, "private model")],
)
def test_inaccessible_repository_error_explains_authentication(monkeypatch, error_type, message):
    error = error_type("401", response=mock.Mock(headers={}))
    monkeypatch.setattr("huggingface_hub.snapshot_download", mock.Mock(side_effect=error))
    with pytest.raises(ModelError, match=f"{message}.*HF_TOKEN"):
        Transcriber("acme/whisper", device="cpu")
