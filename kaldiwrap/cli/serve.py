from pathlib import Path
from typing import Any

import click

from kaldiwrap.cli import _options


@click.command()
@_options.model
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option("--port", metavar="N", type=click.IntRange(0, 65535), default=2700, help="Default: 2700; 0 picks one.")
@click.option("--sample-rate", metavar="HZ", type=int, default=8000, help="For clients that give none. Default: 8000.")
@click.option("--pause", metavar="SECONDS", type=float, default=0.5, help="Endpointing silence. Default: 0.5.")
@click.option("--max-calls", metavar="N", type=click.IntRange(1), default=100, help="Concurrent calls. Default: 100.")
@_options.language_and_constraint
@_options.encoder
@_options.codec
@_options.active_jobs
def command(
    model: Path,
    host: str,
    port: int,
    sample_rate: int,
    pause: float,
    max_calls: int,
    language: str | None,
    encoder: str | None,
    codec: str | None,
    **constraint: Any,
) -> None:
    """Serve streaming recognition over the Vosk WebSocket protocol.

    There is no encryption or authentication: listen only on loopback, or use a reverse proxy.
    """
    import signal

    from kaldiwrap.recognizer.constraint import Constraint
    from kaldiwrap.recognizer.transcriber import Transcriber
    from kaldiwrap.runtime.progress import disable_progress_bars
    from kaldiwrap.server.protocol import SessionConfig
    from kaldiwrap.server.service import RecognitionService, temporary_model_copy

    disable_progress_bars()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with temporary_model_copy(model) as copy, Transcriber(copy, codec=codec, encoder=encoder) as transcriber:
        config = SessionConfig(sample_rate, language)
        service = RecognitionService(transcriber, config, Constraint(**constraint), max_calls, pause)
        with service.create_server(host, port) as server:
            click.echo(f"Listening on ws://{host}:{server.socket.getsockname()[1]}", err=True)
            try:
                server.serve_forever()
            except KeyboardInterrupt:
                service.close_connections()
