"""The WebSocket server: one thread per connection, and at most one concurrent decode per core."""

import logging
import shutil
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path

import numpy as np
from websockets.exceptions import ConnectionClosed
from websockets.frames import CloseCode
from websockets.sync.server import Server, ServerConnection, serve

from kaldiwrap.errors import InputError, KaldiwrapError
from kaldiwrap.formats.binary import Floats
from kaldiwrap.model.manifest import MANIFEST_FILE, Manifest
from kaldiwrap.recognizer.audio_input import validate_sample_rate
from kaldiwrap.recognizer.constraint import Constraint
from kaldiwrap.recognizer.stream import ENDPOINT_SILENCE_SECONDS, Stream
from kaldiwrap.recognizer.transcriber import Transcriber
from kaldiwrap.recognizer.transcript import Transcript
from kaldiwrap.runtime.jobs import get_job_count
from kaldiwrap.server import protocol
from kaldiwrap.server.protocol import SessionConfig

logger = logging.getLogger(__name__)

MAX_MESSAGE_BYTES = 1 << 20
IDLE_TIMEOUT_SECONDS = 600
_MAX_CONCURRENT_GRAMMAR_CHARS = 20_000
# Per other open connection, the next partial result is delayed by this fraction of the last one's decoding time.
_PARTIAL_DELAY_PER_CONNECTION = 0.25


class RecognitionService:
    def __init__(
        self,
        transcriber: Transcriber,
        default_config: SessionConfig,
        constraint: Constraint | None = None,
        max_connections: int = 100,
        endpoint_silence_seconds: float = ENDPOINT_SILENCE_SECONDS,
    ) -> None:
        self._transcriber, self._default_config = transcriber, default_config
        self._constraint, self._endpoint_silence_seconds = constraint, endpoint_silence_seconds
        self._model_rate = transcriber.manifest.front_end.sample_rate
        self._connection_slots = threading.Semaphore(max_connections)
        self._decode_slots = threading.Semaphore(get_job_count())
        self._connections: set[ServerConnection] = set()
        self._next_partial_time = 0.0
        self._graph_build_lock, self._count_lock, self._num_pending_decodes = threading.Lock(), threading.Lock(), 0
        with self._open_stream(default_config, 0):  # Invalid settings fail at startup, not on each connection.
            decode_samples = transcriber.create_live_decoder(self._model_rate, default_config.language, constraint, 0)
            decode_samples(np.zeros(self._model_rate, np.float32))

    def create_server(self, host: str, port: int) -> Server:
        # No pings: telephony clients read only when they write, and would be dropped while on hold.
        return serve(
            self._handle_connection,
            host,
            port,
            max_size=MAX_MESSAGE_BYTES,
            ping_interval=None,
            compression=None,
            select_subprotocol=lambda _, offered: offered[0] if offered else None,
        )

    def close_connections(self) -> None:
        for connection in self._connections.copy():
            connection.close(CloseCode.GOING_AWAY)

    def _handle_connection(self, connection: ServerConnection) -> None:
        with suppress(ConnectionClosed):
            if not self._connection_slots.acquire(blocking=False):
                _close_with_error(connection, "too many connections (--max-calls)", CloseCode.TRY_AGAIN_LATER)
                return
            self._connections.add(connection)
            try:
                self._process_messages(connection)
            except TimeoutError:
                _close_with_error(connection, f"idle timeout after {IDLE_TIMEOUT_SECONDS} s", CloseCode.GOING_AWAY)
            except InputError as error:
                _close_with_error(connection, error.message, CloseCode.POLICY_VIOLATION)
            except (KaldiwrapError, OSError) as error:
                logger.warning("A connection failed: %s", error)
                _close_with_error(connection, "recognition failed; see the server's log", CloseCode.INTERNAL_ERROR)
            finally:
                self._connections.discard(connection)
                self._connection_slots.release()

    def _process_messages(self, connection: ServerConnection) -> None:
        config, stream, elapsed_seconds = self._default_config, None, 0.0
        unsent: list[Transcript] = []
        with ExitStack() as stream_stack:
            while True:
                message = connection.recv(IDLE_TIMEOUT_SECONDS)
                if isinstance(message, bytes):
                    if not stream:
                        message, config = protocol.strip_wav_header(message, config)
                        stream = stream_stack.enter_context(self._open_stream(config, elapsed_seconds))
                    elapsed_seconds += len(message) / 2 / config.sample_rate
                    if finals := unsent + stream.accept(message):
                        connection.send(protocol.format_result(finals, config))
                        unsent = []
                    else:
                        connection.send(protocol.format_partial(self._get_partial(stream)))
                    continue
                request = protocol.parse_request(message)
                unsent += stream.finish() if stream else []
                if "config" in request:
                    config, stream = config.with_updates(request["config"]), None
                    stream_stack.close()
                else:
                    connection.send(protocol.format_result(unsent, config))
                    unsent = []
                    if "eof" in request:
                        return

    def _get_partial(self, stream: Stream) -> str:
        """Refresh the partial result only while no decode is pending, and less often with more connections."""
        if self._num_pending_decodes:
            return stream.partial(refresh=False)
        if (start := time.monotonic()) < self._next_partial_time:
            stream.prepare_final()
            return stream.partial(refresh=False)
        text, end = stream.partial(), time.monotonic()
        delay = (end - start) * (len(self._connections) - 1) * _PARTIAL_DELAY_PER_CONNECTION
        self._next_partial_time = max(self._next_partial_time, end + delay)
        return text

    @contextmanager
    def _open_stream(self, config: SessionConfig, start_seconds: float) -> Iterator[Stream]:
        with ExitStack() as stack:
            constraint = self._constraint
            if grammar := config.build_grammar():
                path = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="kaldiwrap-")), "phrase_list.gram")
                path.write_text(grammar, encoding="utf-8", errors="replace")
                constraint = Constraint(grammar=path, reject=config.rejection_enabled)
            rate, n_best = validate_sample_rate(config.sample_rate), config.max_alternatives
            # Large graphs are built one at a time, so that they delay neither small ones nor open streams.
            with self._graph_build_lock if len(grammar or "") > _MAX_CONCURRENT_GRAMMAR_CHARS else nullcontext():
                decode = self._transcriber.create_live_decoder(rate, config.language, constraint, n_best)
            decode_samples = partial(self._decode_throttled, decode)
            yield Stream(decode_samples, rate, self._model_rate, self._endpoint_silence_seconds, start_seconds)

    def _decode_throttled(self, decode_samples: Callable[[Floats], Transcript], samples: Floats) -> Transcript:
        with self._count_lock:
            self._num_pending_decodes += 1
        try:
            with self._decode_slots:
                return decode_samples(samples)
        finally:
            with self._count_lock:
                self._num_pending_decodes -= 1


@contextmanager
def temporary_model_copy(model_directory: Path) -> Iterator[Path]:
    """Copy `model_directory`, so that it can be extended or retrained while the server runs."""
    manifest = Manifest.load(model_directory)
    manifest.verify_files(model_directory, "")
    with tempfile.TemporaryDirectory(prefix="kaldiwrap-") as directory:
        manifest.copy_files(model_directory, Path(directory))
        shutil.copyfile(model_directory / MANIFEST_FILE, Path(directory, MANIFEST_FILE))
        yield Path(directory)


def _close_with_error(connection: ServerConnection, message: str, code: CloseCode) -> None:
    connection.send(protocol.format_error(message))
    connection.close(code)
