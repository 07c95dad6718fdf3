import click

from kaldiwrap.cli import _options


@click.command()
@click.argument("languages", nargs=-1)
@click.option("--trained", metavar="L,L", help="Show the substitutes for phones that these languages (en,es,fr) lack.")
@click.option("--features", "with_features", is_flag=True, help="One phone per line, with its phonological features.")
@_options.active_packs
def command(languages: tuple[str, ...], trained: str | None, with_features: bool) -> None:
    """Show which phones LANGUAGES share (by default en, es and fr)."""
    from kaldiwrap.lexicon.phonology import find_nearest_phones, get_phone_features

    phone_languages = _map_phones_to_languages(",".join(languages or ["en,es,fr"]))
    trained_phones = _map_phones_to_languages(trained) if trained else None
    if trained_phones:
        for phone in sorted(phone_languages.keys() - trained_phones):
            click.echo(f"{phone}\t{' '.join(find_nearest_phones(phone, trained_phones)) or 'nothing is near'}")
    elif with_features:
        for phone, codes in sorted(phone_languages.items()):
            click.echo(f"{phone}\t{' '.join(codes)}\t{' '.join(sorted(get_phone_features(phone)))}")
    else:
        groups: dict[str, list[str]] = {}
        for phone, codes in sorted(phone_languages.items(), key=lambda item: (-len(item[1]), item[1], item[0])):
            groups.setdefault(" ".join(codes), []).append(phone)
        width = max(map(len, [*groups, "in all"]))
        for group, phones in groups.items():
            click.echo(f"{group:{width}}  {len(phones):3}  {' '.join(phones)}")
        click.echo(f"{'in all':{width}}  {len(phone_languages):3}")


def _map_phones_to_languages(languages: str) -> dict[str, list[str]]:
    from kaldiwrap.lexicon.pack_validation import get_existing_pack, validate_pack
    from kaldiwrap.text.language_packs import canonicalize_language_code

    phone_languages: dict[str, list[str]] = {}
    for code in dict.fromkeys(map(canonicalize_language_code, languages.split(","))):
        for phone in validate_pack(get_existing_pack(code)).phones:
            phone_languages.setdefault(phone, []).append(code)
    return phone_languages
