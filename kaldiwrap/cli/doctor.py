import click


@click.command()
def command() -> None:
    """Report which Kaldi is used, and any problems with the installation.

    Installs Kaldi and SoX into the cache if they are not found, unless KALDIWRAP_NO_INSTALL is set.
    """
    from kaldiwrap.runtime.doctor import run_setup_checks

    checks = list(run_setup_checks())
    for check in checks:
        click.echo(f"{'ok     ' if check.ok else 'PROBLEM'} {check.subject}: {check.detail}")
    if not all(check.ok for check in checks):
        raise SystemExit(1)
