import json
import math

import pytest
from google.protobuf import json_format

from nearkin_proto import messages
from nearkin_proto.v1 import recommender_pb2 as pb
from nearkin_server.http.json_writing import to_json

ITEMS = [pb.ScoredItem(id='é"\n', score=0.1, because=["a", "b"]), pb.ScoredItem()]


@pytest.mark.parametrize(
    "message",
    [
        pb.RecommendResponse(),
        pb.RecommendResponse(items=ITEMS, version=3, source=pb.SOURCE_POPULAR, arm="1"),
        pb.RecommendResponse(items=[pb.ScoredItem(score=math.inf)], source=99),
        pb.GetVectorsResponse(users=[pb.Vector(id="u", values=[0.1, -1e-20, 1 / 3, 0])]),
        pb.GetVectorsResponse(users=[pb.Vector(id="u", values=[math.nan])]),
        pb.DeleteUserResponse(events_erased=2**60),
        pb.UpsertItemsRequest(items=[messages.item("a", {"tags": ["x"], "n": 2}, hidden=False)]),
        pb.RecordEventsRequest(events=[pb.Event(user="u", weight=0, time={"seconds": 5})]),
    ],
)
def test_a_reply_reads_as_protobuf_would_write_it(message):
    expected = json_format.MessageToDict(
        message, always_print_fields_with_no_presence=True, preserving_proto_field_name=True
    )
    assert json.loads(to_json(message)) == expected
