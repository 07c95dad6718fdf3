"""Print the reference of all commands, from their own help.

python tools/cli_reference.py > docs/cli.md
"""

import re
import sys
from collections import Counter
from collections.abc import Iterator
from inspect import cleandoc

import click

from kaldiwrap.cli import cli

INTRODUCTION = """# CLI

This is each command's `--help`, as `python tools/cli_reference.py > docs/cli.md` writes it. Results go to
standard output and messages to standard error. The exit status is 1 after a failure, and 2 after a usage error."""
SHARED_OPTIONS_TITLE = "Options of several commands"
MIN_SHARED_USES = 10


def walk_contexts(command: click.Command, name: str, parent: click.Context | None) -> Iterator[click.Context]:
    context = click.Context(command, parent, name, **command.context_settings)
    yield context
    if isinstance(command, click.Group):
        for child in command.list_commands(context):
            yield from walk_contexts(command.get_command(context, child), child, context)


def escape_markdown(text: str) -> str:
    """Escape `<` and `*` outside code spans, so that `<unk>` and `*` show."""
    return re.sub(r"`.*?`|[<*]", lambda match: match[0] if len(match[0]) > 1 else f"\\{match[0]}", text)


def list_options(context: click.Context) -> list[tuple[str, str]]:
    """Return the flags and help text of each option."""
    rows = []
    for option in context.command.params:
        if isinstance(option, click.Option) and (record := option.get_help_record(context)):
            value = option.get_help_extra(context).get("default", '""')
            value = value.lower() if option.type is click.BOOL else value
            default = f"Default: {value}." * (value != '""')
            notes = option.help, default, "Required." * option.required, "Repeatable." * option.multiple
            rows.append((record[0], " ".join(filter(None, notes))))
    return rows


def format_table(header: str, rows: list[tuple[str, str]]) -> str:
    lines = (" | ".join(cell.replace("|", r"\|") for cell in (first, escape_markdown(rest))) for first, rest in rows)
    return "\n".join([f"| {header} | |", "|---|---|", *(f"| {line} |" for line in lines)])


def format_option_table(rows: list[tuple[str, str]]) -> str:
    return format_table("Option", [(f"`{flags}`", meaning) for flags, meaning in rows])


def get_long_flag(flags: str) -> str:
    return re.search("--[a-z-]+", flags)[0]


def get_command_name(context: click.Context) -> str:
    return context.command_path.removeprefix("kaldiwrap ")


def generate_section(context: click.Context, common: list[tuple[str, str]]) -> Iterator[str]:
    depth = get_command_name(context).count(" ")
    yield f"{'#' * (2 + depth)} {get_command_name(context)}"
    usage = [part for part in context.command.collect_usage_pieces(context) if part != "[OPTIONS]"]
    yield f"`{' '.join([context.command_path, *usage])}`"
    yield from (
        escape_markdown(" ".join(paragraph.split())) for paragraph in cleandoc(context.command.help).split("\n\n")
    )
    if specific := [option for option in list_options(context) if option not in common]:
        yield format_option_table(specific)
    if shared := [flags for flags, meaning in list_options(context) if (flags, meaning) in common]:
        names = ", ".join(f"`{get_long_flag(flags)}`" for flags in shared)
        yield f"[Shared options](#{SHARED_OPTIONS_TITLE.lower().replace(' ', '-')}): {names}."


def generate_page() -> Iterator[str]:
    root, *commands = walk_contexts(cli, "kaldiwrap", None)
    uses = Counter(option for context in commands for option in list_options(context))
    common = sorted(option for option, count in uses.items() if count >= MIN_SHARED_USES)
    yield INTRODUCTION
    first = [context for context in commands if context.parent is root]
    yield format_table(
        "Command",
        [
            (f"[`{get_command_name(c)}`](#{get_command_name(c)})", c.command.get_short_help_str(limit=200))
            for c in first
        ],
    )
    yield "These come before the command:"
    yield format_option_table(list_options(root))
    yield f"## {SHARED_OPTIONS_TITLE}"
    yield format_option_table(common)
    for context in commands:
        yield from generate_section(context, common)


if __name__ == "__main__":
    sys.stdout.reconfigure(encoding="utf-8")
    print(*generate_page(), sep="\n\n")
