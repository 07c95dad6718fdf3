"""Time every feature against its peer tool, and print each target and measurement as Markdown.

    python tools/benchmarks/all.py SCRATCH --data DIR --kaldi CHECKOUT --librispeech DIR --text ELTeC-eng

Run it on an idle machine. Finished parts are cached in SCRATCH/results, so the same command resumes, and the
report covers all cached parts. A part whose data or peer is not given is skipped.
"""

import argparse
import json
import sys
import time
from collections import defaultdict
from fnmatch import fnmatchcase
from pathlib import Path

import interfaces
import other_speech
import stock
import targets
from measuring import KALDIWRAP, measure
from parts import PARTS, SOURCES

from kaldiwrap.runtime.jobs import get_job_count
from kaldiwrap.scoring.tables import format_markdown_table


class BenchmarkRun:
    def __init__(self, options):
        self.options, self.directory = options, options.scratch / "results"
        self.directory.mkdir(parents=True, exist_ok=True)
        self.unfinished = {}  # The reason, by part name.
        self.has_failed = False

    def _get_conditions(self, name):
        """A cached result is valid only for a run with the same conditions."""
        missing_peers = [source for source in PARTS[name].optional_sources if not getattr(self.options, source)]
        return {"every": self.options.every, "cores": get_job_count(), "without": missing_peers}

    def load_result(self, name):
        path = self.directory / f"{name}.json"
        result = json.loads(path.read_bytes()) if path.exists() else None
        return result if result and result["conditions"] == self._get_conditions(name) else None

    def delete_result(self, name):
        (self.directory / f"{name}.json").unlink(missing_ok=True)

    def _find_missing_sources(self, name):
        part = PARTS[name]
        inherited = self._find_missing_sources(part.after) if part.after and not self.load_result(part.after) else []
        return [*inherited, *(source for source in part.required_sources if not getattr(self.options, source))]

    def run_part(self, name):
        """Run the part `name` after its dependencies, unless it is cached or cannot run."""
        if self.load_result(name) or name in self.unfinished:
            return
        part = PARTS[name]
        if missing := self._find_missing_sources(name):
            self.unfinished[name] = f"skipped: needs {_format_flags(missing)}"
            return
        for dependency in filter(None, [part.after, part.also_after]):
            self.run_part(dependency)
            if dependency in self.unfinished:
                self.unfinished[name] = f"skipped: {dependency} did not finish"
                return
        print(f"{time.strftime('%H:%M:%S')} {name}", file=sys.stderr)
        self.delete_result(name)
        try:
            result = part.run(self.options)
        except SystemExit as failure:  # The other parts may still run.
            print(failure, file=sys.stderr)
            self.unfinished[name], self.has_failed = "failed", True
            return
        result |= {"conditions": self._get_conditions(name), "finished": time.strftime("%Y-%m-%d %H:%M")}
        (temporary_path := self.directory / "result.tmp").write_text(json.dumps(result))
        temporary_path.replace(self.directory / f"{name}.json")

    def _get_status(self, name):
        if not (result := self.load_result(name)):
            return self.unfinished.get(name, "not run")
        missing_peers = result["conditions"]["without"]
        return result["finished"] + (f", with no peer: needs {_format_flags(missing_peers)}" if missing_peers else "")

    def generate_sections(self):
        results = {name: result for name in PARTS if (result := self.load_result(name))}
        rows = defaultdict(dict)
        for result in results.values():
            if "rows" in result:
                rows[result["task"]] |= result["rows"]
        yield f"Whole commands on {get_job_count()} cores. MB is the peak of all their processes together."
        if self.options.every > 1:
            yield f"**A trial on one utterance in {self.options.every}: these figures mean nothing.**"
        yield f"## Targets\n\n{targets.format_table(rows)}"
        for task, title in (targets.TASKS | other_speech.TASKS).items():
            if rows[task]:
                yield f"## {title}\n\n{stock.format_table(rows[task])}"
        if rows["interfaces"]:
            yield f"## Interfaces\n\n{interfaces.format_table(rows['interfaces'])}"
        yield from (f"## {name}\n\n{result['text']}" for name, result in results.items() if "text" in result)
        states = ([name, self._get_status(name)] for name in PARTS)
        yield f"## Parts\n\n{format_markdown_table(['Part', 'Finished'], states, num_label_columns=2)}"


def _format_flags(sources):
    return ", ".join(f"--{source.replace('_', '-')}" for source in dict.fromkeys(sources))


def _parse_existing_path(text):
    if not Path(text).exists():
        raise argparse.ArgumentTypeError(f"there is no {text}")
    return Path(text).absolute()


def _parse_arguments():
    parser = argparse.ArgumentParser(
        description=__doc__, epilog=f"parts: {' '.join(PARTS)}", formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("scratch", type=lambda text: Path(text).absolute(), help="a dedicated directory")
    parser.add_argument("parts", nargs="*", default=["*"], help="names or patterns, such as 'an4*'")
    parser.add_argument("--again", action="store_true", help="measure the named parts even if they are done")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="a trial, on one utterance in N")
    for source, description in SOURCES.items():
        parser.add_argument(_format_flags([source]), type=_parse_existing_path, metavar="PATH", help=description)
    options = parser.parse_intermixed_args()
    for pattern in options.parts:
        if not any(fnmatchcase(name, pattern) for name in PARTS):
            parser.error(f"no part is called {pattern}; --help lists them")
    if options.every < 1:
        parser.error("--every must be at least 1")
    if any(options.scratch.glob("*")) and not (options.scratch / "results").is_dir():
        parser.error(f"{options.scratch} holds other files; name a new directory")
    return options


def main():
    run = BenchmarkRun(options := _parse_arguments())
    selected = [name for name in PARTS if any(fnmatchcase(name, pattern) for pattern in options.parts)]
    # Warm up, so that one-time installation and G2P training are not timed.
    measure([*KALDIWRAP, "doctor"])
    measure([*KALDIWRAP, "pronounce", "--language", "en", "unwarmed"])
    for name in selected if options.again else ():
        run.delete_result(name)
    for name in selected:
        run.run_part(name)
    print(*run.generate_sections(), sep="\n\n")
    sys.exit(run.has_failed)


if __name__ == "__main__":
    main()
