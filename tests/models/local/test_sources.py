import shutil
import sys

import pytest

from jumar.core.types.progress import Working
from jumar.models.local import files, sources
from jumar.models.local.files import format_size
from jumar.util.errors import UsageError

QWEN, SMOL = "Qwen/Qwen3-4B-GGUF", "HuggingFaceTB/SmolLM2-1.7B-Instruct"
QWEN_FILE = "Qwen3-4B-Q4_K_M.gguf"


async def test_default_is_downloaded_after_a_yes_and_then_needs_no_contact(user, hub, tiny_gguf, monkeypatch):
    monkeypatch.setattr(sources, "ASK_FROM_BYTES", 1000)
    hub.repos[QWEN] = {QWEN_FILE: tiny_gguf.read_bytes(), "Qwen3-4B-Q8_0.gguf": b"other"}
    user.approves = True
    assert (await user.open("default")).info.name == f"local/{QWEN}:Q4_K_M"
    size = tiny_gguf.stat().st_size
    assert Working(f"Downloading {QWEN}:Q4_K_M", size, size, "bytes") in user.shown
    assert hub.downloads == [QWEN_FILE]
    assert all(QWEN in path for _, path in hub.requests)
    hub.requests.clear()
    assert (await user.find("default")).name == f"{QWEN}:Q4_K_M"
    assert (hub.requests, user.warnings) == ([], [])
    assert [question.subject for question in user.asked] == [f"{QWEN}:Q4_K_M ({format_size(size)})"]


async def test_a_refusal_downloads_nothing_and_does_not_fall_back(user, hub):
    hub.repos[QWEN], hub.claimed_sizes[QWEN_FILE] = {QWEN_FILE: b""}, None
    with pytest.raises(UsageError, match="--yes"):
        await user.open("default")
    assert [(q.kind, q.subject) for q in user.asked] == [("download", f"{QWEN}:Q4_K_M (size unknown)")]
    assert (hub.downloads, user.warnings) == ([], [])


async def test_fallback_is_announced_and_then_needs_no_contact(user, hub, checkpoint, tmp_path):
    hub.add_directory(SMOL, checkpoint(shards=2))
    assert (await user.find("default")).name == SMOL
    assert "403" in user.warnings[0] and SMOL in user.warnings[0]
    assert user.asked == []
    hub.requests.clear()
    await user.find("default")
    assert f"--model local/{QWEN}:Q4_K_M" in user.warnings[1]
    shutil.rmtree(tmp_path / "hf")
    await user.find(SMOL)
    assert hub.requests == []


async def test_disk_space_is_checked_before_asking(user, hub):
    hub.repos["a/b"], hub.claimed_sizes["b.gguf"] = {"b.gguf": b""}, 10**17
    with pytest.raises(UsageError, match="Free some space"):
        await user.open("a/b")
    assert (user.asked, hub.downloads) == ([], [])


async def test_unsupported_architecture_is_found_before_the_weights_come(user, hub, checkpoint):
    hub.add_directory("a/b", checkpoint(model_type="mamba"))
    with pytest.raises(UsageError, match=r"mamba.*GGUF"):
        await user.open("a/b")
    assert hub.downloads == ["config.json"]


async def test_unknown_quantisation_lists_the_choices(user, hub):
    hub.repos["a/b"] = {"b-Q8_0.gguf": b"", "b.iq2_xs.gguf": b"", "mmproj-F16.gguf": b""}
    with pytest.raises(UsageError, match=r"local/a/b:QUANT: IQ2_XS, Q8_0\."):
        await user.open("a/b:Q3")


async def test_offline_mode_is_named(user):
    with pytest.raises(UsageError, match="HF_HUB_OFFLINE"):
        await user.open("a/b")


async def test_a_cancelled_download_leaves_no_partial_file(user, hub, tmp_path):
    hub.repos["a/b"], hub.claimed_sizes["b.gguf"] = {"b.gguf": bytes(12 << 20)}, 99 << 20
    hub.stalled.add("b.gguf")
    await user.interrupt(user.open("a/b"), lambda progress: progress.done > 0)
    assert list(tmp_path.glob("hf/hub/*/blobs/*")) == []


async def test_paths_may_be_relative_or_start_at_home(user, tiny_gguf, tmp_path, monkeypatch):
    (tmp_path / "my models").mkdir()
    copy = shutil.copy(tiny_gguf, tmp_path / "my models")
    monkeypatch.chdir(tmp_path)
    for source in ("~/my models", " my models/tiny.gguf "):
        assert (await user.open(source)).info.name == f"local/{copy}"


@pytest.mark.parametrize("source", ["", "nothing", "models/x.gguf", "./a/b", "/no/such", "~/none", "."])
async def test_a_source_that_names_no_model_lists_the_forms(user, source, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(UsageError, match="Use local/default"):
        await user.open(source)


@pytest.mark.parametrize(("keep", "said"), [(0, "not a GGUF"), (900, "truncated"), (-900, "not be loaded")])
async def test_a_damaged_gguf_is_named(user, tiny_gguf, tmp_path, keep, said, capfd):
    (tmp_path / "bad.gguf").write_bytes(tiny_gguf.read_bytes()[:keep])
    with pytest.raises(UsageError, match=f"bad.gguf.*{said}"):
        await user.open(tmp_path / "bad.gguf")
    assert capfd.readouterr() == ("", "")


async def test_a_missing_extra_names_the_install_command(user, monkeypatch):
    monkeypatch.setitem(sys.modules, "xllamacpp", None)
    with pytest.raises(UsageError, match=r'xllamacpp.*pip install "\.\[local\]"'):
        await user.open("default")


def test_a_split_gguf_is_one_model():
    split = ["Q6_K/m-Q6_K-00001-of-00002.gguf", "Q6_K/m-Q6_K-00002-of-00002.gguf"]
    models = files.gguf_models([*split, "m-Q6_K_L.gguf", "README.md"])
    assert len(models) == 2
    assert files.parts(files.choose_gguf(models, "q6_k")) == split
