import asyncio
import hashlib
import json
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest
from gguf.vocab import bytes_to_unicode

from jumar.core.protocols.approval import Answer
from jumar.core.types.progress import WarningMessage
from jumar.models.local import open_local
from jumar.models.local.convert import convert
from jumar.models.local.jobs import ConvertJob
from jumar.models.local.sources import WeightsResolver

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n"
    "{% if enable_thinking is defined and enable_thinking is false %}<think>\n\n</think>\n\n{% endif %}"
    "{% endif %}"
)


class User:
    """Opens models as a front end would, and keeps what it was shown and asked."""

    def __init__(self, cache, environ):
        self.cache, self.environ = cache, environ
        self.shown, self.asked, self.models = [], [], []
        self.approves = False
        self.on_show = lambda progress: None

    def show(self, progress):
        asyncio.get_running_loop()  # raises on any other thread
        self.shown.append(progress)
        self.on_show(progress)

    async def confirm(self, question):
        self.asked.append(question)
        return Answer(self.approves)

    async def open(self, source):
        model = await open_local(
            str(source), cache=self.cache, emit=self.show, confirm=self.confirm, environ=self.environ
        )
        self.models.append(model)
        return model

    async def find(self, source):
        """Fetch and convert it, but start no engine."""
        return await WeightsResolver(self.cache, self.show, self.confirm, self.environ).resolve(source)

    async def interrupt(self, work, when):
        """Cancel the work when something is shown."""
        task, seen = asyncio.ensure_future(work), asyncio.Event()
        self.on_show = lambda progress: when(progress) and seen.set()
        await asyncio.wait_for(seen.wait(), 60)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task

    @property
    def warnings(self):
        return [progress.text for progress in self.shown if isinstance(progress, WarningMessage)]


@pytest.fixture
async def user(tmp_path):
    environ = {"HOME": str(tmp_path), "HF_HOME": str(tmp_path / "hf"), "HF_HUB_OFFLINE": "1"}
    user = User(tmp_path / "cache", environ)
    yield user
    for model in user.models:
        await model.aclose()


@pytest.fixture(scope="session")
def smol(tmp_path_factory, pytestconfig):
    """The real model's GGUF file and checkpoint directory. Workers of xdist share one conversion."""
    shared = tmp_path_factory.getbasetemp()
    shared = shared.parent if "PYTEST_XDIST_WORKER" in os.environ else shared
    environ = {"HOME": str(shared), "HF_HOME": str(pytestconfig.rootpath / ".cache/huggingface")}
    for name, value in os.environ.items():
        if name.startswith(("HF_HOME", "HF_HUB_", "SSL_CERT_")) or name.lower().endswith("_proxy"):
            environ[name] = value
    user = User(shared / "smol", environ)

    async def prepare():
        await user.find(SMOL)

    with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
        runner.run(prepare())
    home = Path(
        environ.get("HF_HUB_CACHE", f"{environ['HF_HOME']}/hub"), f"models--{SMOL.replace('/', '--')}"
    )
    return next(user.cache.glob("*.gguf")), home / "snapshots" / (home / "refs/main").read_text()


def write_safetensors(path, tensors):
    header, offset = {}, 0
    for name, tensor in tensors.items():
        header[name] = {
            "dtype": "F16",
            "shape": tensor.shape,
            "data_offsets": [offset, offset + tensor.nbytes],
        }
        offset += tensor.nbytes
    data = json.dumps(header).encode()
    path.write_bytes(len(data).to_bytes(8, "little") + data + b"".join(t.tobytes() for t in tensors.values()))


def _weights(random, shape):
    return np.resize(random.normal(size=min(np.prod(shape), 20_000)).astype(np.float16), shape)


def write_checkpoint(directory, shards=1, template=TEMPLATE, **config):
    """A Llama of one layer with random weights, whose tokens are single bytes."""
    directory.mkdir(parents=True, exist_ok=True)
    vocab = {text: number for number, text in enumerate([*bytes_to_unicode().values(), "zq"])}
    added = [
        {"id": len(vocab) + number, "content": text, "special": "|" in text}
        for number, text in enumerate(["<|im_start|>", "<|im_end|>", "<think>", "</think>"])
    ]
    model = {"type": "BPE", "vocab": vocab, "merges": [["z", "q"]]}
    documents = {
        "config.json": {
            "model_type": "llama",
            "hidden_size": 64,
            "intermediate_size": 64,
            "num_hidden_layers": 1,
            "num_attention_heads": 2,
            "vocab_size": 264,
            "max_position_embeddings": 1024,
            **config,
        },
        "tokenizer.json": {"model": model, "added_tokens": added, "pre_tokenizer": {"type": "ByteLevel"}},
        "tokenizer_config.json": {"eos_token": "<|im_end|>", "chat_template": template},
    }
    shapes = {"embed_tokens": (264, 64), "norm": (64,)}
    shapes |= {f"layers.0.{name}_layernorm": (64,) for name in ("input", "post_attention")}
    shapes |= {f"layers.0.self_attn.{name}_proj": (64, 64) for name in "qkvo"}
    inner = documents["config.json"]["intermediate_size"]
    shapes |= {f"layers.0.mlp.{name}_proj": (inner, 64) for name in ("gate", "up")}
    shapes["layers.0.mlp.down_proj"] = (64, inner)
    random = np.random.default_rng(0)
    tensors = {f"model.{k}.weight": _weights(random, v) for k, v in shapes.items()}
    names = (
        [f"part-{number}.safetensors" for number in range(shards)] if shards > 1 else ["model.safetensors"]
    )
    places = {key: names[number % shards] for number, key in enumerate(tensors)}
    for name in names:
        write_safetensors(directory / name, {key: tensors[key] for key in places if places[key] == name})
    if shards > 1:
        documents["model.safetensors.index.json"] = {"weight_map": places}
    for name, document in documents.items():
        (directory / name).write_text(json.dumps(document))
    return directory


@pytest.fixture
def checkpoint(tmp_path):
    return lambda name="tiny", **options: write_checkpoint(tmp_path / name, **options)


@pytest.fixture(scope="session")
def wide_checkpoint(tmp_path_factory):
    """One whose conversion lasts long enough to be interrupted. Its largest tensors take 32 MiB each."""
    return write_checkpoint(tmp_path_factory.mktemp("wide"), intermediate_size=2**18)


@pytest.fixture(scope="session")
def tiny_gguf(tmp_path_factory):
    directory = write_checkpoint(tmp_path_factory.mktemp("tiny"))
    return Path(
        convert(ConvertJob("tiny", str(directory), str(directory / "out/tiny.gguf")), lambda progress: None)
    )


class Hub(ThreadingHTTPServer):
    """Like the hub, with no sizes in its listings. It answers 403 for a repository that it lacks."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), HubHandler)
        self.repos, self.requests = {}, []
        self.claimed_sizes = {}
        self.stalled = set()
        self.closing = threading.Event()

    def add_directory(self, repo, directory):
        self.repos[repo] = {path.name: path.read_bytes() for path in directory.iterdir()}

    @property
    def downloads(self):
        return [
            path.rpartition("/")[2] for verb, path in self.requests if verb == "GET" and "resolve" in path
        ]


class HubHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub, commit = self.server, "c" * 40
        hub.requests.append((self.command, self.path))
        repo, _, name = self.path.removeprefix("/api/models")[1:].partition("/resolve/main/")
        files = hub.repos.get(repo, {})
        listing = {"id": repo, "sha": commit, "siblings": [{"rfilename": name} for name in files]}
        body = files.get(name, b"") if name else json.dumps(listing).encode()
        self.send_response(200 if files else 403)
        self.send_header("X-Repo-Commit", commit)
        self.send_header("ETag", hashlib.sha256(body).hexdigest())
        if (size := hub.claimed_sizes.get(name, len(body))) is not None:
            self.send_header("Content-Length", str(size))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)
            if name in hub.stalled:
                hub.closing.wait()

    do_HEAD = do_GET

    def log_message(self, *arguments):
        pass


@pytest.fixture
def hub(user):
    with Hub() as hub:
        threading.Thread(target=hub.serve_forever, args=(0.02,), daemon=True).start()
        del user.environ["HF_HUB_OFFLINE"]
        user.environ["HF_ENDPOINT"] = f"http://127.0.0.1:{hub.server_port}"
        yield hub
        hub.closing.set()
        hub.shutdown()
