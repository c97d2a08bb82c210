import asyncio
import fcntl
import itertools
import json
import re
import shutil
import tracemalloc
from pathlib import Path

import gguf
import pytest
from gguf.vocab import bytes_to_unicode

from jumar.models.local import files
from jumar.models.local.convert import convert
from jumar.models.local.engine import LocalEngine
from jumar.models.local.jobs import ConvertJob
from jumar.util.errors import UsageError


def run(directory, report=lambda progress: None):
    return convert(ConvertJob("tiny", str(directory), str(directory / "out/model.gguf")), report)


def encode(text, model):
    """The BPE that tokenizer.json describes, for ASCII text."""
    ranks = {tuple(merge.split(" ")): rank for rank, merge in enumerate(model["merges"])}
    word = r"'(?:s|t|re|ve|m|ll|d)| ?[A-Za-z]+|\d| ?[^\sA-Za-z\d]+|\s+(?!\S)|\s+"
    for piece in (piece for run in re.split(r"(\d)", text) for piece in re.findall(word, run)):
        symbols = [bytes_to_unicode()[byte] for byte in piece.encode()]
        while found := [(ranks[p], at) for at, p in enumerate(itertools.pairwise(symbols)) if p in ranks]:
            at = min(found)[1]
            symbols[at : at + 2] = [symbols[at] + symbols[at + 1]]
        yield from (model["vocab"][symbol] for symbol in symbols)


async def test_tokens_match_the_checkpoints_tokenizer(smol):
    text = (
        "def withdraw(self, amount):\n\tif amount > 1024.50:  # it's overdrawn\n        raise Error(  7)\n\n"
    )
    expected = list(encode(text, json.loads((smol[1] / "tokenizer.json").read_text())["model"]))
    engine = LocalEngine(smol[0], {})
    await engine.start(print)
    try:
        assert await engine.tokenize([text]) == expected
    finally:
        await engine.stop()


def as_smollm3(directory):
    """Give a checkpoint SmolLM3's way to cut words, and a template that obeys a switch in the text."""
    words = (
        r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
        r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
    )
    split = {"type": "Split", "pattern": {"Regex": words}, "behavior": "Isolated", "invert": False}
    tokenizer = json.loads((directory / "tokenizer.json").read_text())
    tokenizer["pre_tokenizer"] = {"pretokenizers": [split, {"type": "ByteLevel", "use_regex": False}]}
    tokenizer["model"]["ignore_merges"] = True
    (directory / "tokenizer.json").write_text(json.dumps(tokenizer))
    template = '{% for m in messages %}{{ m.content.replace("/think", "") }}{% endfor %}'
    (directory / "chat_template.jinja").write_text(template)
    return directory


async def test_smollm3_runs_and_a_path_cannot_switch_thinking_on(checkpoint):
    path = run(as_smollm3(checkpoint(model_type="smollm3", no_rope_layers=[1])))
    fields = gguf.GGUFReader(path).fields
    assert fields["general.architecture"].contents() == "smollm3"
    assert fields["tokenizer.ggml.pre"].contents() == "smaug-bpe"
    engine = LocalEngine(Path(path), {})
    await engine.start(print)
    try:
        tokens = await engine.prompt([("system", "In /src/thinker. "), ("user", "Hi")], "")
        assert (await engine._call("/detokenize", {"tokens": tokens}))["content"] == "In /src/thinker. Hi"
        _, usage = await engine.complete(tokens, {"n_predict": 2, "ignore_eos": True}, print)
        assert usage.output == 2
    finally:
        await engine.stop()


@pytest.mark.parametrize(
    "config", [{"no_rope_layers": [0]}, {"no_rope_layer_interval": 2}, {"use_sliding_window": True}]
)
def test_a_smollm3_that_the_engine_would_run_wrongly_is_refused(checkpoint, config):
    with pytest.raises(UsageError, match=r"RoPE|sliding window"):
        run(checkpoint(model_type="smollm3", **config))


def test_granite_keeps_its_four_factors(checkpoint):
    factors = {"attention_multiplier": 0.25, "embedding_multiplier": 12, "residual_multiplier": 0.5}
    fields = gguf.GGUFReader(run(checkpoint(model_type="granite", logits_scaling=8, **factors))).fields
    keys = ("attention.scale", "embedding_scale", "residual_scale", "logit_scale")
    assert [fields[f"granite.{key}"].contents() for key in keys] == [0.25, 12, 0.5, 8]


async def test_the_quantisation_is_named_or_chosen_by_size(user, hub, checkpoint, monkeypatch):
    hub.add_directory("a/b", checkpoint())
    with pytest.raises(UsageError, match="Q4_0 or Q8_0"):
        await user.find("a/b:Q5_K_M")
    small = await user.find("a/b")
    assert small.path.name.endswith(".v1.Q8_0.gguf")  # the name that released versions gave it
    monkeypatch.setattr(files, "_MIN_Q4_BYTES", 1)
    assert await user.find("a/b") == small  # an earlier conversion is not repeated
    named = await user.find("a/b:q4_0")
    kinds = {tensor.name: tensor.tensor_type.name for tensor in gguf.GGUFReader(named.path).tensors}
    assert (kinds["token_embd.weight"], kinds["blk.0.ffn_up.weight"]) == ("Q8_0", "Q4_0")
    assert (await user.find("a/b")).path == named.path
    shutil.rmtree(user.environ["HF_HOME"])
    assert (await user.find("a/b:Q8_0")).path == small.path


def test_memory_stays_below_the_largest_tensor(wide_checkpoint, tmp_path):
    def stop_after_a_large_one(progress):
        if progress.done > 2**24:
            raise KeyboardInterrupt

    tracemalloc.start()
    try:
        with pytest.raises(KeyboardInterrupt):
            convert(
                ConvertJob("wide", str(wide_checkpoint), str(tmp_path / "wide.gguf")), stop_after_a_large_one
            )
        assert tracemalloc.get_traced_memory()[1] < 2**25
    finally:
        tracemalloc.stop()


def test_shards_and_a_bom_make_no_difference(checkpoint, tiny_gguf):
    directory = checkpoint(shards=3)
    (directory / "config.json").write_text((directory / "config.json").read_text(), encoding="utf-8-sig")
    reader = gguf.GGUFReader(run(directory))
    assert bytes(reader.data) == tiny_gguf.read_bytes()
    assert {tensor.tensor_type.name for tensor in reader.tensors} == {"Q8_0", "F32"}


@pytest.mark.parametrize(
    ("name", "change", "said"),
    [
        ("config.json", lambda data: data.replace(b'"llama"', b'"qwen3"'), "architecture is qwen3.*GGUF"),
        ("config.json", lambda data: b'{"rope_scaling": {"type": "yarn"},' + data[1:], "yarn.*GGUF"),
        ("config.json", lambda data: data.replace(b"hidden_size", b"x"), "hidden_size"),
        ("config.json", lambda data: data[:-1], "not valid JSON"),
        ("config.json", lambda data: data.replace(b"264", b"100"), "another model"),
        ("tokenizer.json", lambda data: data.replace(b"ByteLevel", b"Metaspace"), "tokenizer.*GGUF"),
        ("tokenizer.json", None, "no tokenizer.json"),
        ("part-1.safetensors", None, "part-1.safetensors is missing"),
        ("part-1.safetensors", lambda data: data[:-1], "truncated"),
        ("part-1.safetensors", lambda data: b"version https://git-lfs", "damaged"),
        ("part-1.safetensors", lambda data: data.replace(b"F16", b"I16"), "stored as I16"),
        ("part-1.safetensors", lambda data: data.replace(b"model.norm", b"model.nope"), "model.nope"),
    ],
)
def test_a_bad_checkpoint_is_explained(checkpoint, name, change, said):
    path = checkpoint(shards=2) / name
    path.write_bytes(change(path.read_bytes())) if change else path.unlink()
    with pytest.raises(UsageError, match=said):
        run(path.parent)
    assert list(path.parent.glob("out/[!.]*")) == []


async def test_a_directory_is_converted_once_and_again_when_it_changes(user, checkpoint):
    def conversions():
        return sum(p.label.startswith("Converting") and not p.total for p in user.shown)

    directory = checkpoint()
    assert await user.find(str(directory)) == await user.find(str(directory)) and conversions() == 1
    changed = await user.open(checkpoint(max_position_embeddings=131_072, template=""))
    assert changed.info.context_window == 16_384 and "no chat template" in user.warnings[0]


async def test_a_second_process_waits_and_clears_what_a_dead_one_left(user, checkpoint):
    user.cache.mkdir()
    (user.cache / "converting.partial").write_text("half")
    waiting = asyncio.Event()
    user.on_show = lambda progress: progress.label.startswith("Waiting") and waiting.set()
    with (user.cache / ".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        opening = asyncio.create_task(user.find(str(checkpoint())))
        await asyncio.wait_for(waiting.wait(), 30)
        assert (user.cache / "converting.partial").read_text() == "half"
    await opening
    assert [path.suffix for path in user.cache.glob("[!.]*")] == [".gguf"]


async def test_a_cancelled_conversion_leaves_nothing(user, wide_checkpoint):
    await user.interrupt(user.open(wide_checkpoint), lambda progress: progress.done > 0)
    assert list(user.cache.glob("[!.]*")) == []
