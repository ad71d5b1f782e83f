"""The commands that check a file or a database against the journal, and the one that changes its key."""

import contextlib
import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from treestill._base import DataError
from treestill_service._cli.options import (
    CHECK_FAILED,
    ApiKey,
    AsJson,
    DatabaseUrl,
    DataDir,
    Url,
    load_settings,
    read_document,
)

if TYPE_CHECKING:
    from treestill._evidence import Checkpoint, PublicKey
    from treestill_service._journal.audit import AuditReport

commands = typer.Typer()

_ORIGIN_UNCHECKED = "Its origin is unchecked: this proves consistency, not origin. For that, give --public-key."
_KEY_OPTION = typer.Option("--public-key", help="The server's public key, as PEM. Repeat it to accept any of several.")


@commands.command()
def verify(
    file: Annotated[
        Path, typer.Argument(help="A bundle from /v1/explanations/ID/bundle, an audit pack, or a signed export.")
    ],
    public_keys: Annotated[list[Path] | None, _KEY_OPTION] = None,
    as_json: AsJson = False,
) -> None:
    """Recompute an explanation from its bundle, or check an audit pack or a signed export, offline.

    Without --public-key its origin is unchecked. Exits 1 on a mismatch, and 2 if the file is none of these.
    """
    from treestill._evidence import is_signed_export, proven_standing, verify_bundle
    from treestill_service._cli.printing import json_text, verification_text

    keys = [_public_key(path) for path in public_keys or ()]
    # A pipe can be read only once, and is taken for a bundle.
    if is_signed_export(beginning := _read(file, "bundle", 64) if file.is_file() else b""):
        raise typer.Exit(0 if _verify_export(file, keys, as_json) else CHECK_FAILED)
    if beginning.startswith(b"PK"):
        raise typer.Exit(0 if _verify_pack(file, keys, as_json) else CHECK_FAILED)
    bundle = _unambiguous_bundle(file)
    result = verify_bundle(bundle, keys)
    standing = {"version_standing": proven_standing(bundle) if result["match"] else None}
    typer.echo(json_text({**result, **standing}) if as_json else verification_text(bundle, result))
    raise typer.Exit(0 if result["match"] else CHECK_FAILED)


@commands.command()
def pack(
    name: Annotated[str, typer.Argument(help="The model's name.")],
    ids: Annotated[Path, typer.Option(help="A text file of up to 1,000 prediction ids, one to a line.")],
    output: Annotated[Path, typer.Option(help="The zip to write.")],
    url: Url = None,
    api_key: ApiKey = None,
) -> None:
    """Save the decisions with these ids for an auditor: a table, and each one's statement and bundle."""
    from treestill_service.client import Client

    try:
        lines = _read(ids, "ids", -1).decode("utf-8-sig").replace("\r", "\n").split("\n")
    except UnicodeError:
        raise DataError(f"The ids file {ids} is not UTF-8 text. Save it as UTF-8.") from None
    if not 0 < len(wanted := dict.fromkeys(filter(None, map(str.strip, lines)))) <= 1000:
        raise DataError(f"The ids file {ids} has {len(wanted):,} ids, and a pack takes from 1 to 1,000.")
    with Client(url, api_key) as client:
        client.save_pack(name, [*wanted], output)
    typer.echo(f"Saved {output}. It holds personal data. 'treestill verify' checks it, and lists its decisions.")


@commands.command()
def audit(
    public_keys: Annotated[list[Path], _KEY_OPTION],
    checkpoints: Annotated[
        list[Path] | None, typer.Option("--checkpoint", help="One that was kept from /v1/journal/checkpoint.")
    ] = None,
    as_json: AsJson = False,
    data_dir: DataDir = None,
    database_url: DatabaseUrl = None,
) -> None:
    """Check every record in a database against its signed journal. Exits 1, and names what was changed, if any was."""
    from treestill_service._app.migration import open_as_it_is
    from treestill_service._cli.printing import json_text
    from treestill_service._journal.audit import audit_database

    keys, kept = [_public_key(path) for path in public_keys], [_checkpoint(path) for path in checkpoints or ()]
    with contextlib.closing(open_as_it_is(load_settings(data_dir=data_dir, database_url=database_url))) as database:
        report = audit_database(database, keys, kept)
    typer.echo(json_text({"passed": not report.faults, **vars(report)}) if as_json else _audit_text(report, bool(kept)))
    raise typer.Exit(CHECK_FAILED if report.faults else 0)


@commands.command("make-signing-key")
def make_signing_key() -> None:
    """Print a new private key on one line, for TREESTILL_SIGNING_KEY or the file of TREESTILL_SIGNING_KEY_FILE."""
    from treestill._evidence import SigningKey

    typer.echo(SigningKey().to_pem().decode().splitlines()[1])


@commands.command("rotate-signing-key")
def rotate_signing_key(
    to: Annotated[Path | None, typer.Option(help="The new private key. By default, one is made.")] = None,
    old_key_lost: Annotated[bool, typer.Option("--old-key-lost", help="Go on without it. Audit first.")] = False,
    data_dir: DataDir = None,
    database_url: DatabaseUrl = None,
) -> None:
    """Hand the journal over to a new signing key, and print its public key."""
    from treestill_service._app.migration import open_as_it_is
    from treestill_service._journal.notary import own_key_file, read_key, rotate_key

    settings = load_settings(data_dir=data_dir, database_url=database_url)
    with contextlib.closing(open_as_it_is(settings)) as database:
        key = rotate_key(settings, database, read_key(to) if to else None, old_is_lost=old_key_lost)
    typer.echo(key.public.pem, nl=False)
    path = own_key_file(settings, database)
    typer.echo(
        f"The new key is {path}. Back it up, and copy it to any other server."
        if path
        else "Now give every server the new key.",
        err=True,
    )


def _unambiguous_bundle(file: Path) -> Any:
    """Of two members with one name, only the last would be checked, and a person would read the first."""

    def members(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(unique := dict(pairs)) < len(pairs):
            raise ValueError("an object has two members with one name")
        return unique

    content = _read(file, "bundle", -1)
    try:
        return json.loads(content, object_pairs_hook=members)
    except (ValueError, RecursionError) as error:
        raise DataError(f"The bundle file {file} is not valid JSON: {error}.") from None


def _verify_pack(file: Path, keys: "list[PublicKey]", as_json: bool) -> bool:
    from treestill._evidence import verify_pack
    from treestill._render import visible
    from treestill_service._cli.printing import json_text, table_text

    result = verify_pack(file, keys)
    if as_json:
        typer.echo(json_text(result))
    elif result["match"]:
        shown = ("prediction_id", "status", "decision", "version", "approval", "gate", "notes")
        origin = "This key signed it." if keys else _ORIGIN_UNCHECKED
        typer.echo(f"Match: the table, the statements and the bundles are as they were signed. {origin}\n")
        typer.echo(table_text(shown, (list(map(row.get, shown)) for row in result["decisions"])))
    else:
        typer.echo("\n".join(map(visible, ["MISMATCH: the pack cannot be relied on.", *result["faults"]])))
    return result["match"]


def _verify_export(file: Path, keys: "list[PublicKey]", as_json: bool) -> bool:
    from treestill._evidence import verify_export
    from treestill._render import visible
    from treestill_service._cli.printing import json_text

    with file.open("rb") as lines:
        result = verify_export(lines, keys)
    if as_json:
        typer.echo(json_text(result))
    elif result["match"] and (manifest := result["manifest"]):
        checkpoint = manifest["checkpoint"]
        chosen = ", ".join(f"{name}={value}" for name, value in manifest["filters"].items()) or "none"
        report = (
            f"Complete: {manifest['stored']:,} stored and {manifest['erased']:,} erased. Filters: {chosen}.",
            f"No others match among the journal's {checkpoint['size']:,} entries at {checkpoint['created_at']}.",
            "This key signed it." if keys else _ORIGIN_UNCHECKED,
            *(f"{count:,} of them: {words}" for words, count in result["version_standing"].items()),
        )
        typer.echo("\n".join(map(visible, report)))
    else:
        typer.echo(" ".join(["MISMATCH: the export cannot be relied on.", *result["faults"]]))
    return result["match"]


def _audit_text(report: "AuditReport", had_checkpoint: bool) -> str:
    from treestill._render import visible

    if report.faults or report.checkpoint is None:
        more = report.faults - len(report.findings)
        lines = ["FAILED: the database is not what was signed.", *report.findings]
        return "\n".join(map(visible, [*lines, *([f"There are {more:,} more."] if more else [])]))
    size, moment = report.checkpoint["size"], report.checkpoint["created_at"]
    notes = {
        f"Passed: the journal's first {size:,} entries were signed at {moment}, and their records are unchanged.": True,
        f"{report.entered_later:,} were entered later than they were made.": report.entered_later,
        f"Newer entries that wait to be signed, and so prove nothing yet: {report.waiting:,}.": report.waiting,
        "Without --checkpoint, a database that was rolled back whole would pass too.": not had_checkpoint,
    }
    return "\n".join(note for note, applies in notes.items() if applies)


def _public_key(path: Path) -> "PublicKey":
    from treestill._evidence import PublicKey

    return PublicKey.parse(_read(path, "public key", 2**16), str(path))


def _checkpoint(path: Path) -> "Checkpoint":
    from pydantic import TypeAdapter, ValidationError

    from treestill._evidence import Checkpoint

    try:
        return TypeAdapter(Checkpoint).validate_python(read_document(path, "checkpoint", "JSON"))
    except ValidationError:
        raise DataError(f"{path} is not a checkpoint. Save the answer of GET /v1/journal/checkpoint.") from None


def _read(path: Path, role: str, most: int) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(most)
    except OSError as error:
        raise DataError(f"The {role} file {path} cannot be read: {error.strerror}.") from None
