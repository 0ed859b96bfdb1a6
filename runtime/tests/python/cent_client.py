"""Drives a gateway with Centrifugo's own Python client: `cent_client.py URL KEY SESSION`.

`room:*` must have presence, and Ann's session SESSION must be the only one in `room:1`.
"""

import asyncio
import sys

import cent
import pytest


def check_publishing(client: cent.Client) -> None:
    request = cent.PublishRequest(channel="news", data={"n": 1}, tags={"a": "é"}, idempotency_key="k")
    first = client.publish(request)
    assert first.offset == 1 and first.epoch
    assert client.publish(request) == first

    broadcast = client.broadcast(cent.BroadcastRequest(channels=["news", "a*", "other"], data=2))
    news, bad, other = broadcast.responses
    assert news.result == cent.PublishResult(offset=2, epoch=first.epoch)
    assert bad.error is not None and bad.error.code == 107
    assert other.result == first


def check_batch(client: cent.Client) -> None:
    requests = [
        cent.PublishRequest(channel="news", data=3),
        cent.BroadcastRequest(channels=["news"], data=4),
        cent.HistoryRequest(channel="news", limit=1, reverse=True),
    ]
    published, broadcast, history = client.batch(cent.BatchRequest(requests=requests)).replies
    assert isinstance(published, cent.PublishResult) and published.offset == 3
    assert isinstance(broadcast, cent.BroadcastResult) and len(broadcast.responses) == 1
    assert isinstance(history, cent.HistoryResult) and history.publications[0].data == 4


def check_history(client: cent.Client) -> None:
    top = client.history(cent.HistoryRequest(channel="news"))
    assert (top.offset, top.publications) == (4, [])
    first = client.history(cent.HistoryRequest(channel="news", limit=-1)).publications[0]
    assert (first.offset, first.data, first.tags) == (1, {"n": 1}, {"a": "é"})
    since = cent.StreamPosition(offset=2, epoch=top.epoch)
    rest = client.history(cent.HistoryRequest(channel="news", limit=10, since=since))
    assert [publication.data for publication in rest.publications] == [3, 4]


def check_users(client: cent.Client, session: str) -> None:
    presence = client.presence(cent.PresenceRequest(channel="room:1")).presence
    assert presence == {session: cent.ClientInfo(user="ann", client=session)}
    stats = client.presence_stats(cent.PresenceStatsRequest(channel="room:1"))
    assert (stats.num_clients, stats.num_users) == (1, 1)
    (node,) = client.info(cent.InfoRequest()).nodes
    assert (node.num_clients, node.num_users, node.num_subs, node.num_channels) == (1, 1, 1, 1)
    client.disconnect(cent.DisconnectRequest(user="ann"))


def check_errors(client: cent.Client, url: str) -> None:
    with pytest.raises(cent.CentUnauthorizedError):
        cent.Client(url, "another key").info(cent.InfoRequest())
    with pytest.raises(cent.CentApiResponseError, match="#108.*skip_history"):
        client.publish(cent.PublishRequest(channel="news", data=5, skip_history=True))
    with pytest.raises(cent.CentTransportError, match="404"):
        client.channels(cent.ChannelsRequest())


async def check_async(url: str, key: str) -> None:
    async with cent.AsyncClient(url, key) as client:
        assert (await client.publish(cent.PublishRequest(channel="news", data=5))).offset == 5


def main(url: str, key: str, session: str) -> None:
    client = cent.Client(url, key, timeout=30)
    check_publishing(client)
    check_batch(client)
    check_history(client)
    check_users(client, session)
    check_errors(client, url)
    asyncio.run(check_async(url, key))


if __name__ == "__main__":
    main(*sys.argv[1:])
