"""Each kind of request at its limits."""

from collections.abc import Iterator, Sequence

from google.protobuf.message import Message

from nearkin_proto.messages import any_of, event, item, none_of, one_of
from nearkin_proto.v1 import recommender_pb2 as pb

MOST, K = 10_000, 1000


def requests_at_limits(
    users: Sequence[str], items: Sequence[str]
) -> Iterator[tuple[str, str, list[Message]]]:
    """A title, a method, and what is sent to it in turn. Later ones meet the earlier writes."""
    user, many, others = users[0], items[:MOST], items[-MOST:]
    brands = [f"b{number}" for number in range(MOST)]
    shelves = pb.Cap(attribute="shelf", most=1)  # there are eight
    wide = any_of(*(one_of("brand", *brands[n * 50 : n * 50 + 3000]) for n in range(100)))

    def recommend(title: str, user: str = user, **fields: object) -> tuple[str, str, list[Message]]:
        return title, "Recommend", [pb.RecommendRequest(user=user, **{"k": K} | fields)]

    def batch(title: str, count: int, **fields: object) -> tuple[str, str, list[Message]]:
        each = (pb.RecommendRequest(user=users[n % len(users)], **fields) for n in range(count))
        return title, "RecommendBatch", [pb.RecommendBatchRequest(requests=each)]

    def record(title: str, *calls: Sequence[pb.Event]) -> tuple[str, str, list[Message]]:
        return title, "RecordEvents", [pb.RecordEventsRequest(events=call) for call in calls]

    def upsert(title: str, ids: Sequence[str]) -> tuple[str, str, list[Message]]:
        changes = [
            item(id, {"shelf": f"s{n % 8}", "brand": brands[n % MOST]}) for n, id in enumerate(ids)
        ]
        parts = (changes[top : top + MOST] for top in range(0, len(ids), MOST))
        return title, "UpsertItems", [pb.UpsertItemsRequest(items=part) for part in parts]

    yield recommend("A plain top 10", k=10)
    yield upsert("A shelf and a brand for every item", items)
    yield recommend("`k` = 1,000, `diversity`", diversity=0.5)
    yield recommend("A `cap` that cannot be filled, `diversity`", cap=shelves, diversity=0.5)
    yield recommend("`explain`, 10,000 in `history`", history=many, explain=True)
    yield recommend("10,000 in `only` and in `exclude`", only=many, exclude=others)
    yield recommend("A filter of 100 conditions, 300,000 values", filter=wide)
    everything = {"history": many, "exclude": others, "explain": True, "diversity": 0.5}
    yield recommend("All of these at once", filter=none_of(wide), cap=shelves, **everything)
    similar = pb.SimilarItemsRequest(item=items[0], k=K, exclude=others, filter=wide)
    yield "`SimilarItems`, likewise", "SimilarItems", [similar]
    yield "`Score`, 10,000 items", "Score", [pb.ScoreRequest(items=others, history=many)]
    vectors = pb.GetVectorsRequest(users=users[:MOST], items=many)
    yield "`GetVectors`, 20,000", "GetVectors", [vectors]
    yield batch("A batch of 10,000", MOST)
    yield batch("A batch of 100, `k` = 1,000, `diversity`", 100, k=K, diversity=0.5, explain=True)
    heavy = ([event("heavy", id) for id in many] for _ in range(5))
    yield record("50,000 events of one user", *heavy)
    yield recommend("`explain` for that user", "heavy", explain=True)
    fans = [event(fan, "new") for fan in users[:MOST]]
    yield record("10,000 events on one new item", fans, fans[:1])
    yield record("10,000 new users and items", [event(f"u{n}", f"i{n}") for n in range(MOST)])
    yield upsert("50,000 new items", [f"i{n}" for n in range(5 * MOST)])
    long = [item(f"i{n}", {"tags": brands[:1000]}) for n in range(400)]
    yield "4 MiB of list attributes", "UpsertItems", [pb.UpsertItemsRequest(items=long)]
    yield recommend("That filter, after the upserts", filter=wide)
    yield "`DeleteUser`, 50,000 events", "DeleteUser", [pb.DeleteUserRequest(user="heavy")]
