"""The store on Redis or Valkey, single or clustered. A table is a hash; a shard is a hash tag."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from importlib.resources import files
from itertools import chain
from typing import Any

import hiredis
import redis
import redis.asyncio
from redis.backoff import NoBackoff
from redis.exceptions import AuthenticationError, NoPermissionError, RedisClusterException
from redis.retry import Retry

from clickloop.backends.store import (
    Address,
    Fields,
    Found,
    Head,
    Store,
    Superseded,
    Wanted,
    Write,
    new_revision,
)
from clickloop.errors import BadInput, Unavailable
from clickloop.settings import Settings

_COMMIT = (files(__package__) / "commit.lua").read_bytes()
_GET = (files(__package__) / "get.lua").read_bytes()
_PAGE = 2_000  # fields a reply, so that a large table never holds up other clients
_TIMEOUT = 3.0


class RedisStore(Store):
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        try:
            self._redis = _connect(settings)
        except ValueError:
            # The library's message can quote the URL, and with it the password.
            raise BadInput("`redis` is not a URL such as redis://host:6379/0") from None
        except (AuthenticationError, NoPermissionError) as error:
            raise BadInput(f"Redis refused the credentials: {error}") from None
        except (redis.RedisError, RedisClusterException) as error:
            raise Unavailable(f"Redis is unavailable: {error}") from None
        for server in self._memory_by_server():
            if server["maxmemory_policy"] != "noeviction":
                raise BadInput(
                    f"Redis has maxmemory-policy {server['maxmemory_policy']}, which can drop"
                    " counts apart from their offsets: set it to noeviction"
                )

    def heads(self, shards: Sequence[str]) -> list[Head]:
        replies = self._each([("HMGET", self._key(s, "head"), "revision", "state") for s in shards])
        return [Head(revision or b"", state or b"") for revision, state in replies]

    def commit(self, shard: str, revision: bytes, state: bytes, write: Write) -> bytes:
        keys = [self._key(shard, "head")]
        successor = new_revision()
        arguments: list[object] = [revision, successor, state]
        for operation, table, values in _operations(write):
            keys += self._key(shard, table), self._key(shard, f"recency:{table}")
            arguments += operation, write.caps.get(table, 0), len(values)
            arguments += values
        if not self._call("EVAL", _COMMIT, len(keys), *keys, *arguments):
            raise Superseded(shard)
        return successor

    def get_each(self, asks: Sequence[tuple[str, Wanted]]) -> list[Found]:
        commands = [self._reading(shard, wanted) for shard, wanted in asks]
        return _found(asks, commands, self._each(commands))

    async def get_each_async(self, asks: Sequence[tuple[str, Wanted]]) -> list[Found]:
        commands = [self._reading(shard, wanted) for shard, wanted in asks]
        pipeline = self._async_redis.pipeline(transaction=False)
        for command in commands:
            pipeline.execute_command(*command)
        with self._failures():
            return _found(asks, commands, await pipeline.execute())

    def read(self, tables: Sequence[Address]) -> list[Fields]:
        contents: list[Fields] = [{} for _ in tables]
        cursors = dict.fromkeys(range(len(tables)), 0)
        while cursors:
            pages = self._each(
                [("HSCAN", self._key(*tables[i]), at, "COUNT", _PAGE) for i, at in cursors.items()]
            )
            for index, (cursor, fields) in zip(list(cursors), pages, strict=True):
                contents[index] |= fields
                cursors[index] = cursor
                if not cursor:
                    del cursors[index]
        return contents

    def scan(self, shard: str, table: str, cursor: bytes, count: int) -> tuple[bytes, Fields]:
        after, fields = self._call("HSCAN", self._key(shard, table), cursor or 0, "COUNT", count)
        return b"%d" % after if after else b"", fields

    def sizes(self, tables: Sequence[Address]) -> list[int]:
        return self._each([("HLEN", self._key(*table)) for table in tables])

    def memory(self) -> tuple[int, int]:
        usage = [(each["used_memory"], each["maxmemory"]) for each in self._memory_by_server()]
        return max(usage, key=lambda each: (each[0] / each[1] if each[1] else 0, each[0]))

    def close(self) -> None:
        self._redis.close()

    @cached_property
    def _async_redis(self) -> Any:
        is_cluster = isinstance(self._redis, redis.RedisCluster)
        kind: Any = redis.asyncio.RedisCluster if is_cluster else redis.asyncio.Redis
        options = _options(self._settings) | {"retry": redis.asyncio.retry.Retry(NoBackoff(), 0)}
        try:
            return kind.from_url(self._settings.redis, **options)
        except TypeError as error:
            raise BadInput(f"take this option out of the `redis` URL: {error}") from None

    def _key(self, shard: str, table: str) -> str:
        # The first braces are the hash tag, so braces in a slot's name are only text.
        return f"{{{self._settings.name}:{shard}}}:{table}"

    def _reading(self, shard: str, wanted: Wanted) -> tuple[object, ...]:
        keys, asked = [self._key(shard, table) for table in wanted], list(wanted.values())
        if len(asked) == 1 and asked[0]:  # atomic without a script, and quicker
            return "HMGET", *keys, *asked[0]
        arguments = chain.from_iterable((len(fields), *fields) for fields in asked)
        return "EVAL", _GET, len(keys), *keys, *arguments

    def _call(self, *command: object) -> Any:
        with self._failures():
            return self._redis.execute_command(*command)

    def _each(self, commands: list[tuple[object, ...]]) -> list[Any]:
        if len(commands) <= 1:
            return [self._call(*command) for command in commands]
        with self._failures(), self._redis.pipeline(transaction=False) as pipeline:
            for command in commands:
                pipeline.execute_command(*command)
            return list(pipeline.execute())

    def _memory_by_server(self) -> list[dict[str, Any]]:
        with self._failures():
            if isinstance(self._redis, redis.RedisCluster):
                nodes = self._redis.get_primaries()  # type: ignore[no-untyped-call]
                return [self._redis.info("memory", target_nodes=node) for node in nodes]
            return [self._redis.info("memory")]

    @contextmanager
    def _failures(self) -> Iterator[None]:
        try:
            yield
        except (redis.RedisError, RedisClusterException) as error:
            if isinstance(error, redis.ReadOnlyError) and isinstance(self._redis, redis.Redis):
                self._redis.connection_pool.disconnect()  # the address may name a new primary
            full = isinstance(error, redis.OutOfMemoryError)
            raise Unavailable(f"Redis is {'full' if full else 'unavailable'}: {error}") from None


class _Packer:
    """redis-py's own looks at each argument twice in Python first. Its cluster client keeps it."""

    def pack(self, command: Any, *arguments: Any) -> list[bytes]:
        return [hiredis.pack_command((*command.split(), *arguments))]


def _options(settings: Settings) -> dict[str, Any]:
    options: dict[str, Any] = {
        "retry": Retry(NoBackoff(), 0),  # a caller that is told at once can answer without us
        "socket_timeout": _TIMEOUT,
        "socket_connect_timeout": _TIMEOUT,
        "password": settings.redis_password or None,
    }
    if settings.redis_ca_file:
        if not settings.redis.startswith("rediss://"):
            raise BadInput("`redis_ca_file` needs a rediss:// URL")
        options["ssl_ca_certs"] = settings.redis_ca_file
    return options


def _connect(settings: Settings) -> Any:
    options = _options(settings)
    single: Any = redis.Redis.from_url(settings.redis, command_packer=_Packer(), **options)
    if not single.info("cluster").get("cluster_enabled"):
        return single
    single.close()
    return redis.RedisCluster.from_url(settings.redis, **options)


def _found(
    asks: Sequence[tuple[str, Wanted]], commands: list[tuple[object, ...]], replies: list[Any]
) -> list[Found]:
    return [
        dict(zip(wanted, [reply] if command[0] == "HMGET" else reply, strict=True))
        for (_, wanted), command, reply in zip(asks, commands, replies, strict=True)
    ]


def _operations(write: Write) -> Iterator[tuple[str, str, Sequence[object]]]:
    for table in write.drop:
        yield "drop", table, ()
    for table, fields in write.delete.items():
        yield "delete", table, fields
    for name, tables in ("put", write.put), ("add", write.add), ("at_least", write.at_least):
        for table, values in tables.items():
            yield name, table, [*chain.from_iterable(values.items())]
