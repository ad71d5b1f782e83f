"""The commands that run the service."""

import contextlib

import typer

from treestill_service._cli.options import DatabaseUrl, DataDir, Host, Port, PulseFile, Workers, load_settings

commands = typer.Typer()


@commands.command()
def serve(
    host: Host = None,
    port: Port = None,
    data_dir: DataDir = None,
    database_url: DatabaseUrl = None,
    workers: Workers = None,
) -> None:
    """Serve the API and the web view, and run jobs unless --workers is 0."""
    from treestill_service._app import server

    server.serve(load_settings(host=host, port=port, data_dir=data_dir, database_url=database_url, workers=workers))


@commands.command()
def worker(
    database_url: DatabaseUrl = None, data_dir: DataDir = None, workers: Workers = None, pulse_file: PulseFile = None
) -> None:
    """Run jobs for the servers that share this database."""
    from treestill_service._app.lifetime import work

    if database_url is None and data_dir is None:
        raise typer.BadParameter("A worker needs the database of the server it works for.", param_hint="--database-url")
    work(load_settings(database_url=database_url, data_dir=data_dir, workers=workers, pulse_file=pulse_file))


@commands.command()
def migrate(database_url: DatabaseUrl = None, data_dir: DataDir = None) -> None:
    """Bring the database up to this release's schema. serve and worker do so too, as they start."""
    from treestill_service._app.migration import open_database, revision_of

    settings = load_settings(database_url=database_url, data_dir=data_dir)
    with contextlib.closing(open_database(settings)) as database, database.read() as connection:
        typer.echo(f"The database is at schema {revision_of(connection)}.")
