"""`kbroker users`: list, set and delete SCRAM credentials."""

import asyncio
import getpass
import sys
from contextlib import closing

from kbroker.cli.output import print_rows, report
from kbroker.cli.run_client import Options, connected, with_cluster
from kbroker.client import security
from kbroker.client.security import MAX_PASSWORD_BYTES
from kbroker.cluster.standalone import check_metadata_exists
from kbroker.controller.controller import Controller
from kbroker.controller.local_store import LocalStore
from kbroker.controller.records import UserScramCredentialRecord
from kbroker.errors import ConfigError, KbrokerError
from kbroker.log.data_directory import DataDirectory
from kbroker.protocol.errors import ApiError
from kbroker.rpc.cluster_client import ClusterClient
from kbroker.rpc.errors import ClientError
from kbroker.security.credentials import SCRAM_CODES, ScramCredential
from kbroker.system.disk import Disk


@with_cluster
async def list_all(cluster: ClusterClient, options: Options) -> None:
    print_rows(options, ["user", "mechanisms"], (await security.users(cluster)).items())


def set_password(options: Options) -> None:
    if not options.user:
        raise ConfigError("the user's name is empty")
    password = _read_password(options.user)
    if options.data_dir:
        asyncio.run(_store(options.data_dir, options.user, password))
    else:
        with connected(options) as (runner, cluster):
            runner.run(security.set_password(cluster, options.user, password))
    report(options, {"user": options.user}, f"Set the password of {options.user}.")


@with_cluster
async def delete(cluster: ClusterClient, options: Options) -> None:
    if not await security.delete_user(cluster, options.user):
        raise ClientError(f"there is no user {options.user!r}; see 'kbroker users list'")
    report(options, {"deleted": options.user}, f"Deleted {options.user}. Its ACLs stay.")


def _read_password(user: str) -> bytes:
    """Never reads the command line, which other users of the machine can see."""
    if sys.stdin is None:
        password = b""
    elif sys.stdin.isatty():
        try:
            password = getpass.getpass(f"Password for {user!r}: ").encode()
            if password != getpass.getpass("Once more: ").encode():
                raise ConfigError("the two passwords differ")
        except EOFError:
            password = b""
    else:
        line = sys.stdin.buffer.readline(2 * MAX_PASSWORD_BYTES)
        password = line.removeprefix(b"\xef\xbb\xbf").rstrip(b"\r\n")
    if not security.is_usable_password(password):
        raise ConfigError(
            f"give a password on standard input: UTF-8, up to {MAX_PASSWORD_BYTES} bytes"
        )
    return password


async def _store(path: str, user: str, password: bytes) -> None:
    disk = Disk()
    keys = {each: ScramCredential.from_password(each, password).as_text() for each in SCRAM_CODES}
    with closing(DataDirectory(disk, path)) as directory:
        try:
            directory.open(None)
            if directory.is_member:
                raise KbrokerError(f"{directory.path} belongs to a cluster; use --bootstrap")
            controller = Controller(LocalStore(disk, directory.metadata_folder))
            await controller.catch_up()
            check_metadata_exists(controller.image, directory)
            await controller.commit(
                lambda _: [UserScramCredentialRecord(user, *each) for each in keys.items()]
            )
        except (OSError, ApiError) as error:
            raise KbrokerError(f"cannot use {directory.path}: {error}") from None
        finally:
            await disk.threads.close()
