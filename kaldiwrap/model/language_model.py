"""The lexicon, n-gram LMs and word classes that a model directory stores for `extend`."""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from kaldiwrap import lm
from kaldiwrap.decoding.graph import RESCORING_DIRECTORY
from kaldiwrap.errors import InputError
from kaldiwrap.lang.pronunciation_probabilities import PronunciationStats
from kaldiwrap.lexicon import Lexicon
from kaldiwrap.lm.classes import format_class_token
from kaldiwrap.lm.phrases import Phrase
from kaldiwrap.lm.settings import POOLED
from kaldiwrap.model.validation import require, wrap_parse_errors
from kaldiwrap.text.language_packs import is_language_code
from kaldiwrap.text.tokens import UNKNOWN_WORD

_CLASSES_FILE = "lm/classes.json"
PRONUNCIATION_PROBABILITIES_FILE = "lm/habits.txt"

ClassMembers = dict[str, dict[Phrase, float]]  # Class name -> phrase -> weight.


def save_classes(model_directory: Path, classes: Mapping[str, lm.WordClasses]) -> None:
    table = {
        lm_name: {token[1:-1]: list(members.items()) for token, members in word_classes.members.items()}
        for lm_name, word_classes in classes.items()
    }
    (model_directory / _CLASSES_FILE).write_text(json.dumps(table))


def load_pronunciation_probabilities(model_directory: Path) -> PronunciationStats | None:
    if not (model_directory / PRONUNCIATION_PROBABILITIES_FILE).exists():
        return None
    with wrap_parse_errors(model_directory, PRONUNCIATION_PROBABILITIES_FILE) as path:
        stats = PronunciationStats.load(path)
        for count, (probability, *factors) in stats.entries.values():
            is_valid = 0 <= count < 1e15 and 0 < probability < 1 and all(0 < factor < math.inf for factor in factors)
            require(is_valid, f"count {count}, probability {probability} or a factor in {factors} is out of range")
    return stats


@dataclass
class SavedLm:
    """`models` and `members` are keyed by LM name: a language code, or `POOLED`."""

    lexicon: Lexicon
    models: dict[str, lm.NgramModel]
    members: dict[str, ClassMembers]

    @classmethod
    def load(cls, model_directory: Path) -> SavedLm:
        """Load the full LMs, also where the graph was built from pruned ones."""
        if not (model_directory / _CLASSES_FILE).is_file():
            raise InputError(f"has no {_CLASSES_FILE}, so it cannot be extended; train it again", model_directory)
        with wrap_parse_errors(model_directory, _CLASSES_FILE) as path:
            members = {
                lm_name: {name: {tuple(phrase): weight for phrase, weight in rows} for name, rows in classes.items()}
                for lm_name, classes in json.loads(path.read_bytes()).items()
            }
            require(members and all(map(is_language_code, members)), "an LM's name is not a language code")
            weights = (weight for classes in members.values() for rows in classes.values() for weight in rows.values())
            require(all(0 <= weight < math.inf for weight in weights), "a weight is negative or not finite")
        has_rescoring = (model_directory / "graph" / RESCORING_DIRECTORY).is_dir()
        pattern = f"graph/{RESCORING_DIRECTORY}/{{}}.full.npz" if has_rescoring else "lm/{}.npz"
        models = {lm_name: lm.NgramModel.load(model_directory / pattern.format(lm_name)) for lm_name in members}
        lexicon = Lexicon.load(model_directory / "lexicon.tsv")
        lexicon_tokens = {UNKNOWN_WORD, *(word.token for word in lexicon.entries)}
        for lm_name, model in models.items():
            used_tokens = set(model.words).difference(map(format_class_token, members[lm_name]))
            used_tokens.update(word for rows in members[lm_name].values() for phrase in rows for word in phrase)
            with wrap_parse_errors(model_directory, pattern.format(lm_name)):
                if missing := used_tokens - lexicon_tokens:
                    raise ValueError(f"its {min(missing)} is neither a class nor in lexicon.tsv")
                # Kaldi's graph compilation does not terminate with non-finite costs.
                require(math.isfinite(model.probability.sum() + model.backoff.sum()), "a cost is not finite")
        return cls(lexicon, models, members)

    def get_lm_name(self, language: str) -> str:
        return POOLED if POOLED in self.models else language
