"""Scenarios for redis-py.test.ts. Each returns its replies, on which the test asserts."""

import asyncio
import json
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import redis
import redis.asyncio

OPTIONS = {
    "host": "127.0.0.1",
    "port": int(os.environ["PORT"]),
    "password": os.environ["PASSWORD"],
    "protocol": int(os.environ["PROTOCOL"]),
    "db": 8,
    "decode_responses": True,
}
client = redis.Redis(**OPTIONS)


def get_entries(reply):
    return reply["jobs"][0] if OPTIONS["protocol"] == 3 else reply[0][1]


def run_workers():
    def consume_jobs(name):
        pages = []
        for _ in range(20):
            [(entry_id, fields)] = get_entries(client.xreadgroup("workers", name, {"jobs": ">"}, count=1, block=0))
            pages.append(int(fields["page"]))
            client.xack("jobs", "workers", entry_id)
        return pages

    client.xgroup_create("jobs", "workers", mkstream=True)
    with ThreadPoolExecutor(3) as pool:
        pages_by_worker = pool.map(consume_jobs, ["ann", "bob", "cy"])
        while client.info("clients")["blocked_clients"] < 3:
            time.sleep(0.01)
        pipeline = client.pipeline(transaction=False)
        for page in range(60):
            pipeline.xadd("jobs", {"page": page}, maxlen=1000)
        pipeline.execute()
        pages = sorted(page for worker_pages in pages_by_worker for page in worker_pages)
    return {"pages": pages, "groups": client.xinfo_groups("jobs"), "stream": client.xinfo_stream("jobs")}


def run_recovery():
    def add_entry():
        return client.xadd("jobs", {"page": 1}, idmp=("printer", b"order-1"))

    added = add_entry()
    client.xgroup_create("jobs", "workers", "0")
    client.xreadgroup("workers", "crashed", {"jobs": ">"})
    print("restart", flush=True)
    input()
    return {
        "added": added,
        "addedAgain": add_entry(),
        "claimed": client.xautoclaim("jobs", "workers", "ann", 0),
        "pending": client.xpending_range("jobs", "workers", "-", "+", 10),
        "full": client.xinfo_stream("jobs", full=True),
        "databases": list(client.info("keyspace")),
    }


def run_transactions():
    def append_version(pipeline):
        version = int(pipeline.get("version") or 0) + 1
        pipeline.multi()
        pipeline.xadd("account", {"version": version})
        pipeline.set("version", version)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: client.transaction(append_version, "version"), range(40)))
    return [int(fields["version"]) for _, fields in client.xrange("account")]


def run_pubsub():
    async def receive_messages():
        async with redis.asyncio.Redis(**OPTIONS) as connection, connection.pubsub() as subscription:
            await subscription.psubscribe("news.*")
            confirmation = await subscription.get_message(timeout=None)
            await connection.publish("news.sport", "héllo")
            return [confirmation, await subscription.get_message(timeout=None)]

    return asyncio.run(receive_messages())


print(json.dumps(globals()[sys.argv[1]]()))
