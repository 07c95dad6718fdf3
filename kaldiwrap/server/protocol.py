"""The messages of Vosk's WebSocket protocol."""

import json
import re
import struct
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from kaldiwrap.errors import InputError
from kaldiwrap.recognizer.audio_input import validate_sample_rate
from kaldiwrap.recognizer.transcript import Transcript

MAX_PHRASES = 20_000
MAX_PHRASE_CHARS = 500
MAX_ALTERNATIVES = 100
_MAX_ERROR_CHARS = 1000  # An error message may quote the client's input.
_UNK_TOKEN = "[unk]"
_JSGF_UNSAFE_CHARS = re.compile(r'[\\"\x00-\x1f]')
# In Vosk the words of a phrase list may come in any order; whole phrases are only more probable.
_SINGLE_WORD_WEIGHT = 0.3
_COMPRESSED_SIGNATURES = (b"OggS", b"fLaC", b"ID3\3", b"ID3\4", b"\x1aE\xdf\xa3")  # The last is WebM, from browsers.
_WAV_FMT_CHUNK = struct.Struct("<8xHHI6xH")
_PCM_FORMAT_TAGS = (1, 0xFFFE)
_AUDIO_FORMAT_HINT = "send mono 16-bit samples, raw or as WAV"


@dataclass(frozen=True)
class SessionConfig:
    sample_rate: int
    language: str | None = None
    phrase_list: tuple[str, ...] = ()
    words: bool = True
    max_alternatives: int = 0

    def with_updates(self, updates: object) -> SessionConfig:
        """Apply a client's `config` object. Other keys, such as `model`, are ignored: a client never names a file."""
        if not isinstance(updates, dict):
            raise InputError("config must be an object")
        try:
            config = replace(
                self,
                sample_rate=validate_sample_rate(float(updates.get("sample_rate", self.sample_rate))),
                words=bool(updates.get("words", self.words)),
                max_alternatives=int(updates.get("max_alternatives", self.max_alternatives)),
            )
        except (TypeError, ValueError, OverflowError) as error:
            raise InputError("sample_rate and max_alternatives must be numbers") from error
        if not 0 <= config.max_alternatives <= MAX_ALTERNATIVES:
            raise InputError(f"max_alternatives must be from 0 to {MAX_ALTERNATIVES}, not {config.max_alternatives}")
        language, phrases = (updates.get("language", self.language), updates.get("phrase_list", self.phrase_list) or ())
        if not isinstance(language, str | None):
            raise InputError("language must be a code, such as es")
        if not isinstance(phrases, list | tuple) or not all(isinstance(phrase, str) for phrase in phrases):
            raise InputError("phrase_list must be a list of strings")
        if len(phrases) > MAX_PHRASES or max(map(len, phrases), default=0) > MAX_PHRASE_CHARS:
            raise InputError(f"phrase_list holds at most {MAX_PHRASES:,} phrases of {MAX_PHRASE_CHARS} characters")
        return replace(config, language=language, phrase_list=tuple(phrases))

    @property
    def rejection_enabled(self) -> bool:
        return any(_UNK_TOKEN in phrase for phrase in self.phrase_list)

    def build_grammar(self) -> str | None:
        """Convert `phrase_list` to JSGF, or return None if it has no words."""
        phrases = [phrase.replace(_UNK_TOKEN, " ").split() for phrase in self.phrase_list]
        weights = {word: _SINGLE_WORD_WEIGHT for words in phrases for word in words if any(map(str.isalnum, word))}
        weights |= {" ".join(words): 1.0 for words in phrases if not weights.keys().isdisjoint(words)}
        quoted = {text: _JSGF_UNSAFE_CHARS.sub(" ", text) for text in weights}
        options = " | ".join(f'/{weight}/ "{quoted[text]}"' for text, weight in weights.items())
        return f"#JSGF V1.0;\ngrammar call;\npublic <call> = ({options})+;\n" if weights else None


def parse_request(message: str) -> dict[str, Any]:
    try:
        request = json.loads(message)
    except ValueError, RecursionError:
        request = None
    if not isinstance(request, dict) or request.keys().isdisjoint(("config", "eof", "reset")):
        raise InputError("a text message must be JSON with config, eof or reset; send audio as binary messages")
    return request


def strip_wav_header(audio: bytes, config: SessionConfig) -> tuple[bytes, SessionConfig]:
    """Strip any WAV header from a stream's first message, taking its sample rate: many clients send a whole file."""
    if audio.startswith(_COMPRESSED_SIGNATURES):
        raise InputError(f"this audio is compressed; {_AUDIO_FORMAT_HINT}")
    fmt_offset, data_offset = audio.find(b"fmt "), audio.find(b"data")
    if (audio[:4], audio[8:12]) != (b"RIFF", b"WAVE") or not 0 < fmt_offset <= data_offset - _WAV_FMT_CHUNK.size:
        return audio, config
    format_tag, channels, rate, bits = _WAV_FMT_CHUNK.unpack_from(audio, fmt_offset)
    if format_tag not in _PCM_FORMAT_TAGS or (channels, bits) != (1, 16):
        raise InputError(f"this WAV is {channels}-channel and {bits}-bit; {_AUDIO_FORMAT_HINT}")
    return audio[data_offset + 8 :], replace(config, sample_rate=validate_sample_rate(rate))


def format_result(transcripts: Sequence[Transcript], config: SessionConfig) -> str:
    """Merge `transcripts` into one message, since a client expects exactly one reply per message."""
    all_words = [word for transcript in transcripts for word in transcript.words]
    merged = transcripts[0] if len(transcripts) == 1 else Transcript.from_words("", all_words)
    words = [
        {"conf": word.confidence, "end": word.end, "start": word.start, "word": word.word, "language": word.language}
        for word in all_words
    ]
    best = ({"result": words} if config.words and words else {}) | {"text": merged.text}
    if not config.max_alternatives:
        return _format_message(best | {"language": merged.language})
    confidence = merged.alternatives[0].posterior if merged.alternatives else merged.confidence
    others = [{"confidence": other.posterior, "text": other.text} for other in merged.alternatives[1:]]
    return _format_message({"alternatives": [{"confidence": confidence, **best}, *others], "language": merged.language})


def format_partial(text: str) -> str:
    return _format_message({"partial": text})


def format_error(message: str) -> str:
    return _format_message({"error": message[:_MAX_ERROR_CHARS].encode(errors="replace").decode()})


def _format_message(content: dict[str, Any]) -> str:
    # Match Vosk's spacing: some clients search the text instead of parsing it.
    return json.dumps(content, ensure_ascii=False, separators=(", ", " : "))
